// The functions that matter most, instruction by instruction.
#include "base/io.h"
#include "render/export/choice.h"
#include "render/export/html/page.h"
#include "render/report/print.h"
#include "symbol/lines.h"

#define HOTTEST_FUNCTIONS 50 // of any module, before the user's own
#define MAX_OWN_FUNCTIONS 1000
#define MAX_OTHER_FUNCTIONS 250
#define MAX_INSTRUCTIONS 50000 // that ran, in all listings together
#define TEXT_BYTES 256

static void put_instruction(struct page *page, uint32_t function, const struct annotated *annotated)
{
	struct modules *modules = page->summary->modules;
	struct code_point point = { .module_vaddr = annotated->vaddr, .function = function };
	char text[TEXT_BYTES];
	fprintf(page->out, "[\"%lx\",%lu", annotated->vaddr, annotated->count);
	page_put_count(page, ",", annotated->insn.class == X86_CONDITIONAL, annotated->taken);
	putc(',', page->out);
	page_put_text(page, describe_instruction(modules, function, annotated, text, sizeof(text)));
	if (describe_source_line(modules, &point, text, sizeof(text))) {
		putc(',', page->out);
		page_put_text(page, text);
	}
	putc(']', page->out);
}

/** A row of instructions that never ran is just their number. */
static void put_instructions(struct page *page, uint32_t function,
			     const struct annotation *annotation)
{
	const struct annotated *all = annotation->all.items;
	fputs(",\"instructions\":[", page->out);
	for (size_t i = 0; i < annotation->all.count;) {
		size_t first = i;
		while (i < annotation->all.count && !all[i].count)
			i++;
		fputs(first ? "," : "", page->out);
		if (i > first)
			fprintf(page->out, "%zu", i - first);
		else
			put_instruction(page, function, &all[i++]);
	}
	putc(']', page->out);
}

/** The order in which functions get their place. */
enum claim {
	CLAIM_HOTTEST,
	CLAIM_OWN,
	CLAIM_OTHER,
	CLAIMS,
};

struct candidate {
	enum claim claim;
	uint64_t weight;
	uint32_t index; // of its row
};

static int compare_candidates(const void *one, const void *other)
{
	const struct candidate *a = one, *b = other;
	return COMPARE(a->claim, b->claim) ?: COMPARE(b->weight, a->weight) ?: COMPARE(a->index, b->index);
}

/** A static library and the templates of system headers are in the user's modules too. */
static bool is_own(struct modules *modules, uint32_t id)
{
	const struct function *function = &modules->functions.items[id];
	struct lines *lines = function->module && !module_is_the_system_s(function->module)
				      ? function_lines(modules, id)
				      : NULL;
	struct source_frame frames[MAX_INLINE_DEPTH];
	size_t depth = lines ? lines_frames(lines, function->vaddr, frames) : 0;
	const char *file = depth ? frames[depth - 1].file : NULL;
	return file && !starts_with(file, "/usr/include/") && !starts_with(file, "/usr/lib/") &&
	       !starts_with(file, "/usr/bin/") && !starts_with(file, "/rustc/");
}

static void put_function(struct page *page, uint32_t index, size_t *room)
{
	AUTO(vector) struct annotation annotation = { 0 };
	uint32_t function = page->summary->rows.items[index].function;
	page->failed |= !annotation_make(&annotation, page->summary, function);
	struct cost cost = { 0 };
	uint64_t reached = 0;
	vector_each(annotated, &annotation.all) {
		cost_add(&cost, annotated_cost(annotated));
		reached += annotated->count > 0;
	}
	fprintf(page->out, "\n{\"function\":%u", index);
	page_put_cost(page, ",\"cost\":", cost);
	page_put_lines(page, function, &annotation);
	if (reached <= *room) {
		*room -= reached;
		put_instructions(page, function, &annotation);
	}
	fputs("},", page->out);
}

void page_put_code(struct page *page)
{
	const struct summary *summary = page->summary;
	AUTO(vector) VECTOR(struct candidate) candidates = { 0 };
	vector_each(row, &summary->rows) {
		if (!display_shows(page->display, summary->modules, row->function))
			continue;
		struct candidate candidate = { CLAIM_OTHER, 0,
					       (uint32_t)(row - summary->rows.items) };
		if (candidates.count < HOTTEST_FUNCTIONS)
			candidate.claim = CLAIM_HOTTEST;
		else if (is_own(summary->modules, row->function))
			candidate = (struct candidate){ CLAIM_OWN, MAX(row->total, row->self),
							candidate.index };
		page->failed |= !vector_push(&candidates, candidate);
	}
	vector_sort(&candidates, compare_candidates);

	size_t places[CLAIMS] = { HOTTEST_FUNCTIONS, MAX_OWN_FUNCTIONS, MAX_OTHER_FUNCTIONS };
	size_t room = MAX_INSTRUCTIONS;
	fputs(",\n\"code\":[", page->out);
	vector_each(candidate, &candidates)
		if (places[candidate->claim] && !page->failed) {
			places[candidate->claim]--;
			put_function(page, candidate->index, &room);
		}
	fputs("null]", page->out);
}
