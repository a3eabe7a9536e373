// Interleaving source lines with instructions and their figures.
#include "cli/listing.h"

#include "base/io.h"
#include "cli/print.h"
#include "symbol/demangle.h"
#include "symbol/lookup.h"
#include "symbol/source_file.h"
#include "x86/text.h"

#define LINE_BYTES_SHOWN 1024

struct source_file {
	struct text_file file;
	VECTOR(char *) lines; // by number; NULL for one that is blank
};

/** A file that cannot be read has no lines. Returns NULL without memory. */
static const struct source_file *read_source(struct listing *listing, const struct modules *modules,
					     const char *path)
{
	struct map_entry *entry = map_ensure(&listing->sources, hash_text(0, path, strlen(path)));
	if (!entry || entry->pointer)
		return entry ? entry->pointer : NULL;
	struct source_file *source = entry->pointer = calloc(1, sizeof(*source));
	struct ptsight_error ignored;
	if (!source || source_file_read(modules, path, &source->file, &ignored) < 0)
		return source;
	for (char *line; (line = text_file_line(&source->file));) {
		while (source->lines.count <= source->file.line_number)
			if (!vector_push(&source->lines, NULL))
				return NULL;
		*vector_last(&source->lines) = line;
		while ((line = strchr(line, '\t')))
			*line = ' ';
	}
	return source;
}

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
	const struct source_file *source =
		read_source(listing, &study->trace->modules, frames->file);
	if (!source)
		return false;
	const char *code =
		frames->line < source->lines.count ? source->lines.items[frames->line] : NULL;
	AUTO(free) char *name = depth > 1 && frames->function ? demangle(frames->function) : NULL;
	char text[LINE_BYTES_SHOWN];
	snprintf(text, sizeof(text), "%*s%s:%u%s%s%s%s%s", indent, "", path_basename(frames->file),
		 frames->line, name ? " (inlined " : "", name ? name : "", name ? ")" : "",
		 code ? "  " : "", code ? code : "");
	return add_line(listing, text, 0, true);
}

const char *describe_instruction(struct modules *modules, uint32_t function,
				 const struct annotated *annotated, char *text, size_t size)
{
	const struct x86_insn *insn = &annotated->insn;
	struct module *module = modules->functions.items[function].module;
	char plain[X86_TEXT_BYTES];
	uint64_t target = x86_target(insn, annotated->vaddr);
	bool leads = insn->class == X86_CALL || insn->class == X86_JUMP;
	const struct symbol *symbol =
		leads && module ? symbols_find(&module->symbols, target).symbol : NULL;
	const char *name = symbol && symbol->source == SOURCE_PLT ? module_plt_name(module, target)
			   : symbol && symbol->start == target	  ? symbol->name
								  : NULL;
	AUTO(free) char *readable = name ? demangle(name) : NULL;
	snprintf(text, size, readable ? "%s <%s>" : "%s",
		 x86_text(annotated->mode, annotated->bytes, insn->length, annotated->vaddr, plain),
		 readable);
	return text;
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
	map_each(entry, &listing->sources) {
		struct source_file *source = entry->pointer;
		if (source) {
			text_file_fini(&source->file);
			vector_fini(&source->lines);
		}
		free(source);
	}
	map_fini(&listing->sources);
}
