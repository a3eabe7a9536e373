// Interleaving source lines with instructions and their figures.
#include "cli/listing.h"

#include "base/io.h"
#include "cli/print.h"
#include "symbol/demangle.h"
#include "symbol/lines.h"

#define LINE_BYTES_SHOWN 1024

static bool add_line(struct listing *listing, const char *text, uint64_t count, bool is_source)
{
	struct listing_line line = { strdup(text), count, is_source };
	if (line.text && vector_push(&listing->lines, line))
		return true;
	free(line.text);
	return false;
}

static bool add_source(struct listing *listing, const struct study *study,
		       const struct source_frame *frames, size_t depth, int indent)
{
	struct source_place place = place_of_frame(frames);
	const struct source_text *source =
		source_texts_get(&listing->sources, &study->trace->modules, &place);
	if (!source)
		return false;
	const char *code = source_text_line(source, frames->line);
	AUTO(free) char *name = depth > 1 && frames->function ? demangle(frames->function) : NULL;
	char text[LINE_BYTES_SHOWN];
	snprintf(text, sizeof(text), "%*s%s:%u%s%s%s%s%s", indent, "", path_basename(frames->file),
		 frames->line, name ? " (inlined " : "", name ? name : "", name ? ")" : "",
		 code ? "  " : "", code ? code + strspn(code, " \t") : "");
	for (char *tab = text; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	return add_line(listing, text, 0, true);
}

struct layout {
	int count, misses, cycles; // the widths of the columns; 0 for one that is left out
};

static int put_figures(char *text, const struct layout *layout, const char *count,
		       const char *taken, const char *misses, const char *cycles)
{
	int used = sprintf(text, "%*s  %6s  ", layout->count, count, taken);
	if (layout->misses)
		used += sprintf(text + used, "%*s  ", layout->misses, misses);
	return used + (layout->cycles ? sprintf(text + used, "%*s  ", layout->cycles, cycles) : 0);
}

static bool add_instruction(struct listing *listing, const struct study *study, uint32_t function,
			    const struct layout *layout, const struct annotated *annotated)
{
	const struct branch_counts *branch = &annotated->branch;
	char text[LINE_BYTES_SHOWN], taken[16] = "";
	if (annotated->insn.class == X86_CONDITIONAL && annotated->count)
		snprintf(taken, sizeof(taken), "%.1f%%",
			 percent(annotated->taken, annotated->count));
	int used = put_figures(text, layout, annotated->count ? COUNT_TEXT(annotated->count) : ".",
			       taken, branch->mispredicted ? COUNT_TEXT(branch->mispredicted) : "",
			       branch->cycles ? COUNT_TEXT(branch->cycles) : "");
	used += sprintf(text + used, "  %8lx  ", annotated->vaddr);
	describe_instruction(&study->trace->modules, function, annotated, text + used,
			     sizeof(text) - (size_t)used);
	return add_line(listing, text, annotated->count, false);
}

static struct layout measure(struct listing *listing, const struct study *study,
			     const struct annotation *annotation)
{
	struct branch_counts sums = { 0 };
	listing->most = 0;
	vector_each(annotated, &annotation->all) {
		listing->most = MAX(listing->most, annotated->count);
		branch_counts_merge(&sums, &annotated->branch);
	}
	return (struct layout){ count_columns(listing->most, "Count"),
				study->profile->prediction_source
					? count_columns(sums.mispredicted, "Mispredicted")
					: 0,
				sums.cycles ? count_columns(sums.cycles, "Cycles") : 0 };
}

static void clear_lines(struct listing *listing)
{
	vector_each(line, &listing->lines)
		free(line->text);
	listing->lines.count = 0;
}

bool listing_make(struct listing *listing, const struct study *study, uint32_t function)
{
	struct modules *modules = &study->trace->modules;
	AUTO(vector) struct annotation annotation = { 0 };
	clear_lines(listing);
	if (!annotation_make(&annotation, study->profile, function))
		return false;
	struct layout layout = measure(listing, study, &annotation);
	int indent =
		put_figures(listing->heading, &layout, "Count", "Taken", "Mispredicted", "Cycles");
	sprintf(listing->heading + indent, "Source, and address and instruction");

	struct module *module = modules->functions.items[function].module;
	struct lines *lines = module && module->image ? module_lines(modules, module) : NULL;
	struct source_frame last = { 0 }, frames[MAX_INLINE_DEPTH];
	vector_each(annotated, &annotation.all) {
		size_t depth = lines ? lines_frames(lines, annotated->vaddr, frames) : 0;
		if (depth && frames->file &&
		    (frames->file != last.file || frames->line != last.line)) {
			last = *frames;
			if (!add_source(listing, study, frames, depth, indent))
				return false;
		}
		if (!add_instruction(listing, study, function, &layout, annotated))
			return false;
	}
	return true;
}

void auto_listing(struct listing *listing)
{
	clear_lines(listing);
	vector_fini(&listing->lines);
	source_texts_fini(&listing->sources);
}
