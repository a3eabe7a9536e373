// The hottest functions, instruction by instruction.
#include "base/io.h"
#include "render/export/html/page.h"
#include "render/report/print.h"
#include "symbol/lines.h"

#define MAX_FUNCTIONS 250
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

void page_put_code(struct page *page)
{
	AUTO(vector) struct annotation annotation = { 0 };
	size_t room = MAX_INSTRUCTIONS;
	fputs(",\n\"code\":[", page->out);
	for (size_t i = 0; i < MIN(page->summary->rows.count, MAX_FUNCTIONS) && !page->failed;
	     i++) {
		uint32_t function = page->summary->rows.items[i].function;
		page->failed |= !annotation_make(&annotation, page->summary, function);
		uint64_t count = 0, reached = 0;
		vector_each(annotated, &annotation.all) {
			count += annotated->count;
			reached += annotated->count > 0;
		}
		fprintf(page->out, "%s\n{\"count\":%lu", i ? "," : "", count);
		page_put_lines(page, function, &annotation);
		if (reached <= room) {
			room -= reached;
			put_instructions(page, function, &annotation);
		}
		putc('}', page->out);
	}
	putc(']', page->out);
}
