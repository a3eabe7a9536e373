// Interleaving source lines with instructions and their figures.
#include "render/listing.h"

#include "base/io.h"
#include "render/report/print.h"
#include "symbol/demangle.h"
#include "symbol/lines.h"

#define LINE_BYTES_SHOWN 1024

static bool add_line(struct listing *listing, const char *text, uint64_t heat, bool is_source)
{
	listing->most = MAX(listing->most, heat);
	struct listing_line line = { strdup(text), heat, is_source };
	if (line.text && vector_push(&listing->lines, line))
		return true;
	free(line.text);
	return false;
}

/** The columns of figures are @indent wide, and a source line has only @time in the first. */
static bool add_source(struct listing *listing, const struct summary *summary,
		       const struct source_frame *frames, size_t depth, const char *time,
		       int indent)
{
	struct source_place place = place_of_frame(frames);
	const struct source_text *source =
		source_texts_get(&listing->sources, summary->modules, &place);
	if (!source)
		return false;
	// It is said once, before the first of the file's lines.
	if (source->problem.code == -ESTALE && !map_find(&listing->doubted, (uintptr_t)source) &&
	    (!map_add(&listing->doubted, (uintptr_t)source) ||
	     !add_line(listing, source->problem.message, 0, true)))
		return false;
	const char *code = source_text_line(source, frames->line);
	AUTO(free) char *name = depth > 1 && frames->function ? demangle(frames->function) : NULL;
	char text[LINE_BYTES_SHOWN];
	snprintf(text, sizeof(text), "%-*s%s:%u%s%s%s%s%s", indent, time,
		 path_basename(frames->file), frames->line, name ? " (inlined " : "",
		 name ? name : "", name ? ")" : "", code ? "  " : "",
		 code ? code + strspn(code, " \t") : "");
	for (char *tab = text; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	return add_line(listing, text, 0, true);
}

struct layout {
	const struct summary *summary;
	int time, count, misses, cycles; // the widths of the columns; 0 for one that is left out
};

static uint64_t time_shown(const struct layout *layout, struct times time)
{
	return layout->time ? cost_weight(layout->summary, (struct cost){ .time = time }) : 0;
}

static int put_time(char *text, const struct layout *layout, const char *time)
{
	return sprintf(text, layout->time ? "%*s  " : "%*.0s", layout->time, time);
}

static int put_figures(char *text, const struct layout *layout, const char *time, const char *count,
		       const char *taken, const char *misses, const char *cycles)
{
	int used = put_time(text, layout, time);
	used += sprintf(text + used, "%*s  %6s  ", layout->count, count, taken);
	if (layout->misses)
		used += sprintf(text + used, "%*s  ", layout->misses, misses);
	return used + (layout->cycles ? sprintf(text + used, "%*s  ", layout->cycles, cycles) : 0);
}

static bool add_instruction(struct listing *listing, const struct summary *summary,
			    uint32_t function, const struct layout *layout,
			    const struct annotated *annotated)
{
	const struct branch_counts *branch = &annotated->branch;
	char text[LINE_BYTES_SHOWN], taken[16] = "";
	if (annotated->insn.class == X86_CONDITIONAL && annotated->count)
		snprintf(taken, sizeof(taken), "%.1f%%",
			 percent(annotated->taken, annotated->count));
	uint64_t ns = time_shown(layout, annotated->time);
	int used = put_figures(text, layout, ns ? TIME_TEXT(ns) : "",
			       annotated->count ? COUNT_TEXT(annotated->count) : ".", taken,
			       branch->mispredicted ? COUNT_TEXT(branch->mispredicted) : "",
			       branch->cycles ? COUNT_TEXT(branch->cycles) : "");
	used += sprintf(text + used, "  %8lx  ", annotated->vaddr);
	describe_instruction(summary->modules, function, annotated, text + used,
			     sizeof(text) - (size_t)used);
	return add_line(listing, text, layout->time ? ns : annotated->count, false);
}

static struct layout measure(const struct summary *summary, const struct annotation *annotation)
{
	struct branch_counts sums = { 0 };
	uint64_t most = 0;
	vector_each(annotated, &annotation->all) {
		most = MAX(most, annotated->count);
		branch_counts_merge(&sums, &annotated->branch);
	}
	return (struct layout){ summary, weight_is_sampled(summary) ? TIME_COLUMNS : 0,
				count_columns(most, "Count"),
				summary->prediction_source
					? count_columns(sums.mispredicted, "Mispredicted")
					: 0,
				sums.cycles ? count_columns(sums.cycles, "Cycles") : 0 };
}

static void clear_lines(struct listing *listing)
{
	vector_each(line, &listing->lines)
		free(line->text);
	listing->most = listing->lines.count = 0;
	map_fini(&listing->doubted);
}

bool listing_make(struct listing *listing, const struct summary *summary, uint32_t function)
{
	struct modules *modules = summary->modules;
	AUTO(vector) struct annotation annotation = { 0 };
	clear_lines(listing);
	if (!annotation_make(&annotation, summary, function) ||
	    !annotation_add_up_lines(&annotation, modules, function))
		return false;
	struct layout layout = measure(summary, &annotation);
	int indent = put_figures(listing->heading, &layout,
				 summary->weight == WEIGHT_WALL_TIME ? "Wall" : "CPU", "Count",
				 "Taken", "Mispredicted", "Cycles");
	sprintf(listing->heading + indent, "Source, and address and instruction");

	struct lines *lines = function_lines(modules, function);
	struct source_frame last = { 0 }, frames[MAX_INLINE_DEPTH];
	vector_each(annotated, &annotation.all) {
		size_t depth = lines ? lines_frames(lines, annotated->vaddr, frames) : 0;
		if (depth && frames->file &&
		    (frames->file != last.file || frames->line != last.line)) {
			last = *frames;
			char time[COUNT_TEXT_BYTES];
			uint64_t ns = time_shown(&layout, annotated->line_time);
			put_time(time, &layout, ns ? TIME_TEXT(ns) : "");
			if (!add_source(listing, summary, frames, depth, time, indent))
				return false;
		}
		if (!add_instruction(listing, summary, function, &layout, annotated))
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
