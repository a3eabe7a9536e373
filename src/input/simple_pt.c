// simple-pt's files: PREFIX.N with the packets of CPU N, PREFIX.sideband and PREFIX.cpuid.
#include <fnmatch.h>
#include <glob.h>

#include "base/io.h"
#include "base/text_file.h"
#include "input/source.h"

#define MAX_TEXT_BYTES (1ul << 30)
#define BUS_CLOCK_NS 10
#define RATE_BITS 32
#define MOST_NUMBERS 6

/** TIME PID CR3 ADDRESS OFFSET LENGTH, a tab, and PATH[:CODE]. Older lines lack later numbers. */
struct line {
	bool is_old; // a mapping from before the trace began
	uint32_t pid;
	uint64_t cr3, address;
	const char *offset, *length; // whose bases are not what the tool itself reads them as
	const char *path, *symbol_path;
	unsigned number;
};

struct lines_read {
	VECTOR(struct line) all;
};

/** Takes a fact about the CPU, under the name that either file gives it. */
static void take_fact(struct trace_config *config, const char *line)
{
	static const char *const names[][2] = {
		{ "meta family ", "Family:" },
		{ "meta model ", "Model:" },
		{ "meta stepping ", "Stepping:" },
		{ "meta tsc_ratio ", "TSC ratio:" },
		{ "meta nom_freq ", "Max non Turbo Ratio:" },
		{ "meta mtc_freq ", "meta mtc_freq " },
	};
	for (size_t i = 0; i < 2 * ARRAY_SIZE(names); i++) {
		const char *name = names[i / 2][i % 2];
		if (strncasecmp(line, name, strlen(name)) != 0)
			continue;
		char *at;
		uint32_t value = (uint32_t)strtoul(line + strlen(name), &at, 10);
		if (i / 2 == 0)
			config->cpu.family = (uint16_t)value;
		else if (i / 2 == 1)
			config->cpu.model = (uint8_t)value;
		else if (i / 2 == 2)
			config->cpu.stepping = (uint8_t)value;
		else if (i / 2 == 3 && (config->tsc_per_crystal_denominator = value))
			config->tsc_per_crystal_numerator = (uint32_t)strtoul(at, NULL, 10);
		else if (i / 2 == 4)
			config->nonturbo_ratio = value;
		else if (i / 2 == 5 && value) // the period, plus one
			config->control = CONTROL_MTC |
					  ((value - 1) << MTC_PERIOD_SHIFT & CONTROL_MTC_PERIOD);
	}
}

static bool is_hex(const char *text)
{
	text += strncasecmp(text, "0x", 2) == 0 ? 2 : 0;
	return *text && !text[strspn(text, "0123456789abcdefABCDEF")];
}

static bool is_code(const struct source *source, const char *path)
{
	return source->pack ? pack_find(source->pack, (struct pack_key){ PACK_CODE, path }) != NULL
			    : access(path, F_OK) == 0;
}

static bool parse_line(const struct source *source, char *text, struct line *line)
{
	char *words[MOST_NUMBERS] = { "", "", "", "", "0", "0" };
	size_t count = 0;
	for (char *end; count < MOST_NUMBERS && *(end = text + strcspn(text, " \t")); count++) {
		char blank = *end;
		*end = '\0';
		if (count && !is_hex(text)) {
			*end = blank;
			break;
		}
		words[count] = text;
		text = end + 1 + strspn(end + 1, " \t");
	}
	char *end;
	line->is_old = strtod(words[0], &end) == 0;
	if (count < 4 || *end)
		return false;
	line->pid = (uint32_t)strtoul(words[1], NULL, 10);
	line->cr3 = strtoull(words[2], NULL, 16) & ~(uint64_t)CR3_TAG_BITS;
	line->address = strtoull(words[3], NULL, 16);
	line->offset = words[4];
	line->length = words[5];
	line->path = text;
	char *colon = is_code(source, text) ? NULL : strrchr(text, ':');
	if (colon) {
		*colon = '\0';
		line->symbol_path = text;
		line->path = colon + 1;
	}
	return *line->path;
}

/** Returns the one file whose path fits @pattern, or NULL. */
static const char *only_match(struct source *source, const char *pattern)
{
	const char *path = NULL;
	size_t count = 0;
	glob_t found;
	if (source->pack) {
		vector_each(file, &source->pack->files)
			if (file->key.role == PACK_CODE && file->key.path &&
			    fnmatch(pattern, file->key.path, FNM_PATHNAME) == 0 && !count++)
				path = file->key.path;
	} else if (glob(pattern, 0, NULL, &found) == 0) {
		count = found.gl_pathc;
		path = source_format(source, "%s", found.gl_pathv[0]);
		globfree(&found);
	}
	return count == 1 ? path : NULL;
}

/** Writes a pattern for @path in which only the underscores are wild; false if it is too long. */
static bool make_pattern(const char *path, char pattern[2 * PATH_MAX])
{
	if (strlen(path) >= PATH_MAX)
		return false;
	for (; *path; path++) {
		if (strchr("*?[\\", *path))
			*pattern++ = '\\';
		*pattern++ = (char)(*path == '_' ? '?' : *path);
	}
	*pattern = '\0';
	return true;
}

/** Returns the module of the line's file, whose spaces the tool has made underscores. */
static struct module *find_module(struct source *source, const struct line *line)
{
	const struct identity unknown = { 0 };
	struct module *module = modules_get_file(source->modules, line->path, &unknown);
	char pattern[2 * PATH_MAX];
	if (!module || module->image || !strchr(line->path, '_') ||
	    !make_pattern(line->path, pattern))
		return module;
	const char *path = only_match(source, pattern);
	return path && strchr(path, ' ') ? modules_get_file(source->modules, path, &unknown)
					 : module;
}

/** Returns the code segment that a mapping from the file @offset on would be for, or NULL. */
static const struct segment *code_from(const struct image *image, uint64_t offset)
{
	vector_each(segment, &image->segments)
		if (segment->executable && offset % PAGE_BYTES == 0 &&
		    offset >= ALIGN_DOWN(segment->file_offset, PAGE_BYTES) &&
		    offset < segment->file_offset + segment->size)
			return segment;
	return NULL;
}

static int list_mapping(struct source *source, const struct line *line, struct ptsight_error *error)
{
	// The tool writes an old mapping's length, and a new one's offset, in decimal.
	uint64_t offset = strtoull(line->offset, NULL, line->is_old ? 16 : 10);
	uint64_t other = strtoull(line->offset, NULL, line->is_old ? 10 : 16);
	uint64_t length = strtoull(line->length, NULL, line->is_old ? 10 : 16);
	size_t known = source->modules->all.count;
	struct module *module = find_module(source, line);
	TRY_MEMORY(module, error);
	if (module->image && !code_from(module->image, offset) && code_from(module->image, other))
		offset = other;
	// A new mapping is as the loader made it; an old one may have been split since.
	if (module->id >= known && !line->is_old && offset && length)
		module_check_layout(source->modules, module, offset, ALIGN_UP(length, PAGE_BYTES));

	const struct image *image = module->image;
	struct record map = { RECORD_MAP, line->cr3 ? line->pid : KERNEL_PID, .text = module->path,
			      .map = { line->address, .is_named = true } };
	if (line->symbol_path)
		map.map.symbol_path = source_format(source, "%s", line->symbol_path);

	if (image && image->segments.count && !offset && !other) {
		map.map.start = line->address ? line->address : linked_base(image);
		return source_list_segments(source, map, image, error);
	}
	const struct segment *segment = image ? code_from(image, offset) : NULL;
	length = segment ? segment->file_offset + segment->size - offset : length;
	map.map.file_offset = offset;
	map.map.size = MIN(MAX(length, PAGE_BYTES), UINT64_MAX - line->address);
	return source_list(source, map, error);
}

static int compare_lines(const void *one, const void *other)
{
	const struct line *a = one, *b = other;
	return a->cr3 != b->cr3		? COMPARE(a->cr3, b->cr3)
	       : a->is_old != b->is_old ? COMPARE(b->is_old, a->is_old)
					: COMPARE(a->number, b->number);
}

static int list_sideband(struct source *source, const char *path, struct ptsight_error *error)
{
	AUTO(text_file) struct text_file file;
	AUTO(vector) struct lines_read lines = { 0 };
	TRY(source_read_text(source, path, MAX_TEXT_BYTES, &file, error));
	for (char *text; (text = text_file_line(&file));) {
		struct line line = { .number = file.line_number };
		if (*text == '#' || strncmp(text, "meta", 4) == 0)
			take_fact(&source->setup.pt, text);
		else if (!parse_line(source, text, &line))
			return fail(
				error, EINVAL,
				"%s:%u is not a line of simple-pt's sideband; expected TIME PID "
				"CR3 ADDRESS OFFSET LENGTH, a tab and PATH",
				path, file.line_number);
		else if (!vector_push(&lines.all, line))
			return fail_no_memory(error);
	}

	vector_sort(&lines.all, compare_lines);
	struct record space = { RECORD_SPACE };
	vector_each(line, &lines.all) {
		if (line->cr3 != space.cr3) {
			space = (struct record){ RECORD_SPACE, line->pid, .cr3 = line->cr3 };
			TRY(source_list(source, space, error));
		}
		line->pid = space.pid;
		TRY(list_mapping(source, line, error));
	}
	return 0;
}

static int list_cpu(struct source *source, const char *path, struct ptsight_error *error)
{
	const char *dot = strrchr(path_basename(path), '.');
	uint32_t cpu = dot ? (uint32_t)strtoul(dot + 1, NULL, 10) : 0;
	struct record record = { .pid = NO_THREAD, .tid = NO_THREAD, .trace = { cpu, .cpu = cpu } };
	return source_list_packets(source, record, source_format(source, "%s", path), error);
}

static int list_cpus(struct source *source, const char *prefix, struct ptsight_error *error)
{
	const unsigned most_cpus = 8192;
	size_t before = source->listed.count;
	for (unsigned cpu = 0; cpu < most_cpus; cpu++) {
		const char *path = FORMATTED("%s.%u", prefix, cpu);
		if (source_has_file(source, path))
			TRY(list_cpu(source, path, error));
	}
	if (source->listed.count == before)
		return fail(
			error, ENOENT,
			"there is no %s.0, nor a file for any other CPU; name the packets with -i",
			prefix);
	return 0;
}

int simple_pt_list(struct source *source, const char *path, const char *trace_path,
		   struct ptsight_error *error)
{
	const char *dot = strrchr(path_basename(path), '.');
	const char *prefix = source_format(source, "%.*s",
					   (int)(dot ? (size_t)(dot - path) : strlen(path)), path);
	const char *cpuid = prefix ? source_format(source, "%s.cpuid", prefix) : NULL;
	TRY_MEMORY(cpuid, error);
	if (source_has_file(source, cpuid)) {
		AUTO(text_file) struct text_file file;
		TRY(source_read_text(source, cpuid, MAX_TEXT_BYTES, &file, error));
		for (const char *line; (line = text_file_line(&file));)
			take_fact(&source->setup.pt, line);
	}
	TRY(list_sideband(source, path, error));

	uint32_t ratio = source->setup.pt.nonturbo_ratio;
	source->setup.per_cpu = source->setup.system_wide = source->setup.is_ring = true;
	if (ratio)
		source->setup.clock =
			(struct tsc_clock){ 0, ((uint64_t)BUS_CLOCK_NS << RATE_BITS) / ratio,
					    RATE_BITS };
	return trace_path ? list_cpu(source, trace_path, error) : list_cpus(source, prefix, error);
}
