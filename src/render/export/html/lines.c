// A function's instructions, summed by source line, with the text around those lines.
#include "symbol/lines.h"
#include "render/export/html/page.h"

#define CONTEXT_LINES 3
#define LINE_BYTES_SHOWN 400
#define TAB_COLUMNS 4

struct counted_line {
	uint32_t file, number;
	bool has_own_code;
	uint64_t own;	   // instructions of the line itself
	uint64_t inlined;  // those of what is inlined there
	uint64_t runs;	   // of the own instruction that ran most
	struct cost share; // of the instructions whose outermost frame is here
};

struct tallying {
	VECTOR(struct source_place) files; // the function's own comes first
	VECTOR(struct counted_line) lines;
	struct map indexes; // by file and number, plus one
	uint64_t without_line;
};

static void auto_tallying(struct tallying *tallying)
{
	vector_fini(&tallying->files);
	vector_fini(&tallying->lines);
	map_fini(&tallying->indexes);
}

static struct counted_line *find_line(struct tallying *tallying, const struct source_frame *frame)
{
	uint32_t file = 0;
	while (file < tallying->files.count &&
	       strcmp(tallying->files.items[file].file, frame->file) != 0)
		file++;
	if (file == tallying->files.count && !vector_push(&tallying->files, place_of_frame(frame)))
		return NULL;
	return map_item(&tallying->indexes, key_of_pair(file, frame->line), &tallying->lines,
			(struct counted_line){ file, frame->line });
}

/** Tells whether a frame further in has the same line, as in a recursion that is inlined. */
static bool is_repeated(const struct source_frame *frames, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (frames[i].line == frames[index].line && frames[i].file &&
		    strcmp(frames[i].file, frames[index].file) == 0)
			return true;
	return false;
}

static bool add_instruction(struct tallying *tallying, struct lines *lines,
			    const struct annotated *annotated)
{
	struct source_frame frames[MAX_INLINE_DEPTH];
	size_t depth = lines_frames(lines, annotated->vaddr, frames);
	for (size_t i = depth; i--;) {
		if (!frames[i].file || !frames[i].line || is_repeated(frames, i))
			continue;
		struct counted_line *line = find_line(tallying, &frames[i]);
		if (!line)
			return false;
		*(i ? &line->inlined : &line->own) += annotated->count;
		line->runs = i ? line->runs : MAX(line->runs, annotated->count);
		line->has_own_code |= !i;
	}
	// Each instruction has its share in one line, which is of the function itself.
	const struct source_frame *outer = depth ? &frames[depth - 1] : NULL;
	bool has_line = outer && outer->file && outer->line;
	struct counted_line *line = has_line ? find_line(tallying, outer) : NULL;
	if (line)
		cost_add(&line->share, annotated_cost(annotated));
	tallying->without_line += has_line ? 0 : annotated->count;
	return line || !has_line;
}

static int compare_lines(const void *one, const void *other)
{
	const struct counted_line *a = one, *b = other;
	return COMPARE(key_of_pair(a->file, a->number), key_of_pair(b->file, b->number));
}

/** Puts a line up to where its figures go. */
static void open_line(struct page *page, const struct source_text *source, size_t number,
		      const char **between)
{
	const char *line = source_text_line(source, number);
	char text[LINE_BYTES_SHOWN + 2 * TAB_COLUMNS];
	size_t used = 0;
	// It is cut only between characters.
	for (; line && *line && used < LINE_BYTES_SHOWN + ((*line & 0xc0) == 0x80 ? 3 : 0); line++)
		do
			text[used++] = (char)(*line == '\t' ? ' ' : *line);
		while (*line == '\t' && used % TAB_COLUMNS);
	snprintf(text + used, sizeof(text) - used, "%s", line && *line ? "..." : "");
	fprintf(page->out, "%s[%zu,", *between, number);
	page_put_text(page, text);
	*between = ",";
}

static void put_context(struct page *page, const struct source_text *source, size_t first,
			size_t end, const char **between)
{
	for (size_t number = first; number < MIN(end, source->lines.count); number++) {
		open_line(page, source, number, between);
		putc(']', page->out);
	}
}

static void put_file(struct page *page, const struct source_place *place,
		     const struct counted_line *lines, size_t count)
{
	const struct source_text *source =
		source_texts_get(&page->sources, page->summary->modules, place);
	if (!source) {
		page->failed = true;
		return;
	}
	fputs("{\"path\":", page->out);
	page_put_text(page, place->file);
	fputs(",\"problem\":", page->out);
	page_put_text(page, source->is_read ? NULL : source->problem.message);
	fputs(",\"doubt\":", page->out);
	page_put_text(page,
		      source->is_read && source->problem.code ? source->problem.message : NULL);
	fprintf(page->out, ",\"isShort\":%d,\"lines\":[",
		source->is_read && lines[count - 1].number > source->file.line_number);
	const char *between = "";
	for (size_t i = 0, next = 1; i < count; i++) {
		size_t number = lines[i].number;
		put_context(page, source, MAX(next + CONTEXT_LINES, number) - CONTEXT_LINES, number,
			    &between);
		open_line(page, source, number, &between);
		page_put_count(page, ",", lines[i].has_own_code, lines[i].own);
		fprintf(page->out, ",%lu,%lu", lines[i].inlined, lines[i].runs);
		page_put_cost(page, ",", lines[i].share);
		putc(']', page->out);
		next = MIN(number + 1 + CONTEXT_LINES,
			   i + 1 < count ? lines[i + 1].number : SIZE_MAX);
		put_context(page, source, number + 1, next, &between);
	}
	fputs("]}", page->out);
}

void page_put_lines(struct page *page, uint32_t function, const struct annotation *annotation)
{
	struct modules *modules = page->summary->modules;
	struct module *module = modules->functions.items[function].module;
	struct lines *lines = module && module->image ? module_lines(modules, module) : NULL;
	AUTO(tallying) struct tallying tallying = { 0 };
	vector_each(annotated, &annotation->all)
		page->failed |= lines && !add_instruction(&tallying, lines, annotated);
	vector_sort(&tallying.lines, compare_lines);

	fputs(",\"problem\":", page->out);
	page_put_text(page, lines		   ? lines_problem(lines)
			    : !module		   ? "it stands for no code"
			    : module->problem.code ? module->problem.message
						   : "its code is in no file");
	fprintf(page->out, ",\"withoutLine\":%lu,\"files\":[", tallying.without_line);
	const struct counted_line *all = tallying.lines.items;
	for (size_t first = 0, end = 0; first < tallying.lines.count; first = end) {
		while (end < tallying.lines.count && all[end].file == all[first].file)
			end++;
		fputs(first ? "," : "", page->out);
		put_file(page, &tallying.files.items[all[first].file], all + first, end - first);
	}
	putc(']', page->out);
}
