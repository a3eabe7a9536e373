// The analyses whose figures the fused walk keeps itself. Range profiles always carry those.
#include "analysis/analyses.h"
#include "render/report/print.h"

const struct analysis threads_analysis = {
	"--threads", "Figures for each process and thread; and a tree for each",
	.ranked = RANKED_FULLY, .print = print_threads
};

const struct analysis tree_analysis = { "--tree",
					"The call tree",
					NEEDS_TREE,
					.ranked = RANKED_FULLY,
					.check = summary_check_tree,
					.print = print_tree };

const struct analysis folded_analysis = { "--folded",
					  "One line for each call stack, for flame graphs",
					  NEEDS_TREE,
					  .ranked = RANKED_FULLY,
					  .check = summary_check_tree,
					  .print = print_folded };

const struct analysis inline_analysis = { "--inline",
					  "Figures for each source line, with its inlined frames",
					  NEEDS_INSTRUCTIONS, .ranked = RANKED_BY_MEASURE,
					  .print = print_inline };
