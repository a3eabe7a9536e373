// What the user must be told about the figures of a summary.
#include "base/text.h"
#include "result/summary.h"
#include "symbol/lines.h"

#define MAX_NAMED_FILES 8

static void explain_files(const struct modules *modules, const struct warning_sink *warnings)
{
	size_t count = 0;
	const char *said[MAX_NAMED_FILES];
	vector_each(each, &modules->all) {
		const struct ptsight_error *problem = &(*each)->problem;
		bool is_news = (*each)->needed && problem->code;
		for (size_t i = 0; is_news && i < MIN(count, MAX_NAMED_FILES); i++)
			is_news = strcmp(said[i], problem->message) != 0;
		if (!is_news || count++ >= MAX_NAMED_FILES)
			continue;
		said[count - 1] = problem->message;
		send_warning(warnings, "%s%s", problem->message,
			     problem->code == -ENODATA
				     ? ""
				     : "; supply the recorded file with --symfs DIR or --elf FILE");
	}
	if (count > MAX_NAMED_FILES)
		send_warning(warnings, "%zu more files are missing; ptsight info lists them",
			     count - MAX_NAMED_FILES);
}

static void explain_gaps(const struct summary *summary, const struct warning_sink *warnings)
{
	const char *const reasons[GAP_KINDS] = {
		[GAP_OVERFLOW] = "the CPU dropped packets (overflow); record less, with --filter "
				 "or --no-cycles",
		[GAP_LOST] = summary->facts.loss_reason ? summary->facts.loss_reason
							: "part of the trace is missing",
		[GAP_BAD_PACKET] = "packets are damaged, or start in the middle of one",
		[GAP_MISSING_CODE] = summary->origin.lacks_mappings
					     ? "code is missing; supply it with --elf or --image"
					     : "code is missing",
		[GAP_MISMATCH] = "the packets do not fit the code; one of them is damaged or wrong",
		[GAP_TRUNCATED] = "the kernel's ring of packets was full (truncated); record with "
				  "a larger --buffer",
		[GAP_SIDEBAND] =
			"the kernel lost records of mappings, threads or samples (lost sideband)",
		[GAP_SNAPSHOT] = "what ran between the snapshots was not kept",
		[GAP_SKIPPED] =
			"decoding fell behind the program; record, and report afterwards, for all",
	};
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		if (summary->gaps[kind])
			send_warning(warnings, "%s gap%s, so counts are lower bounds: %s",
				     COUNT_TEXT(summary->gaps[kind]), plural(summary->gaps[kind]),
				     reasons[kind]);
}

/** Tells of the input's problems, the gaps, and the other omissions that are in @set. */
static void explain(const struct summary *summary, unsigned set,
		    const struct warning_sink *warnings)
{
	if (summary->origin.ignores_files)
		send_warning(
			warnings,
			"%s is a pack, and uses only its own files; give --symfs, --elf and their "
			"like to ptsight pack",
			summary->origin.name);
	explain_files(summary->modules, warnings);
	if (summary->completeness.omissions[OMISSION_WINDOW].count && !summary->instructions &&
	    !summary->samples && !summary->gap_count &&
	    (!summary->setup.has_pt || config_traces_branches(&summary->setup.pt)))
		send_warning(warnings,
			     "nothing ran within --time, which takes seconds as script --ns prints "
			     "them, or with +FROM,+TO from the start of the trace");

	// An end that nobody asked for is a gap too, and is told as that.
	const char *early_end = completeness_reason(&summary->completeness, OMISSION_ENDED_EARLY);
	if (summary->facts.loss_reason && strcmp(summary->facts.loss_reason, early_end) == 0)
		set &= ~OMISSION_SET(OMISSION_ENDED_EARLY);
	completeness_explain_omissions(&summary->completeness, set & ~OMISSION_SET(OMISSION_GAPS),
				       warnings);
	explain_gaps(summary, warnings);
}

void summary_explain(const struct summary *summary, const struct warning_sink *warnings)
{
	// Every view of branch stacks is labelled as sampled.
	unsigned set = summary->origin.is_live
			       ? OMISSION_SET(OMISSION_SPINS)
			       : ~(CHOSEN_OMISSIONS | OMISSION_SET(OMISSION_SAMPLED));
	explain(summary, set, warnings);
	if (!summary->origin.is_live)
		completeness_explain_ending(&summary->completeness, false, warnings);
}

void summary_explain_fully(const struct summary *summary, const struct warning_sink *warnings)
{
	explain(summary, ALL_OMISSIONS, warnings);
	completeness_explain_ending(&summary->completeness, true, warnings);
}

int summary_check_tree(const struct summary *summary, struct ptsight_error *error)
{
	if (!summary->origin.is_saved || summary_has_tree(summary))
		return 0;
	return fail(
		error, ENODATA,
		"the profile %s lacks whole call stacks; name its trace with -i, or save it with "
		"report --json --tree, which is enough without cycles",
		summary->origin.name);
}

void warn_of_contexts(const struct summary *summary, const struct warning_sink *warnings)
{
	const struct tree *tree = &summary->tables->tree;
	if (tree_has_overflowed(tree))
		send_warning(warnings,
			     "the trace has more than %s calling contexts, and the later ones are "
			     "joined as [...]; raise --max-contexts",
			     COUNT_TEXT(tree->limit));
}

void warn_of_lines(const struct summary *summary, const struct warning_sink *warnings)
{
	vector_each(module, &summary->modules->all)
		if ((*module)->lines && lines_problem((*module)->lines))
			send_warning(warnings, "%s has no source lines: %s", (*module)->path,
				     lines_problem((*module)->lines));
}
