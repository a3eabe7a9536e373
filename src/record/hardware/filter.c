// The kernel takes "filter 0xOFFSET/0xSIZE@PATH" or "stop ...", with offsets in the file. Without a
// path the range is one of addresses.
#include "record/hardware/filter.h"

#include <ctype.h>
#include <limits.h>

#include "record/hardware/kernel_code.h"
#include "symbol/lookup.h"

struct maker {
	const struct recorder_options *options;
	const char *program;
	struct modules modules;
	char *text;
	unsigned count;
};

struct span {
	uint64_t start, size;
};

struct spans {
	VECTOR(struct span) all;
};

static bool take_word(char **text, const char *word)
{
	size_t length = strlen(word);
	bool found = strncmp(*text, word, length) == 0 && (*text)[length] == ' ';
	*text += found ? length : 0;
	return found;
}

static int take_number(const char *text, uint64_t *number, struct ptsight_error *error)
{
	char *end;
	errno = 0;
	*number = strtoull(text, &end, 0);
	if (!isdigit((unsigned char)*text) || *end || errno)
		return fail(error, EINVAL, "'%s' is not a number such as 0x1140", text);
	return 0;
}

static bool add_function(const struct module *module, const struct symbol *symbol,
			 struct spans *found)
{
	AUTO(vector) struct addresses entries = { 0 };
	if (!symbol_add_entries(module, symbol, &entries))
		return false;
	vector_each(entry, &entries.vaddrs) {
		const struct segment *segment = image_segment_at_vaddr(module->image, *entry);
		const struct symbol *function = symbols_find(&module->symbols, *entry).symbol;
		if (!segment || !function)
			continue;
		struct span span = { *entry - segment->vaddr + segment->file_offset,
				     function->end - *entry };
		bool is_known = false; // a function is in several tables
		vector_each(other, &found->all)
			is_known |= other->start == span.start;
		if (!is_known && !vector_push(&found->all, span))
			return false;
	}
	return true;
}

/** Adds the functions called @name in @path, or for "*" all of its code. */
static int find_in_file(struct maker *maker, const char *path, const char *name,
			struct spans *found, struct ptsight_error *error)
{
	struct module *module = modules_get_file(&maker->modules, path, &(struct identity){ 0 });
	TRY_MEMORY(module && module_load_symbols(&maker->modules, module), error);
	if (!module->image)
		return fail(error, EINVAL, "%s", module->problem.message);
	vector_each(segment, &module->image->segments)
		if (strcmp(name, "*") == 0 && segment->executable &&
		    !vector_push(&found->all, (struct span){ segment->file_offset, segment->size }))
			return fail_no_memory(error);
	vector_each(symbol, &module->symbols.all)
		if (symbol_has_name(symbol, name) && !add_function(module, symbol, found))
			return fail_no_memory(error);
	return 0;
}

/** Finds @name in @path. If that was not @named and lacks it, the kernel's makes @path "". */
static int find_function(struct maker *maker, const char *name, char *path, bool named,
			 struct spans *found, struct ptsight_error *error)
{
	if (*path)
		TRY(find_in_file(maker, path, name, found, error));
	struct span span;
	if (!found->all.count && !named && maker->options->with_kernel &&
	    kernel_code_find(name, &span.start, &span.size)) {
		*path = '\0';
		return vector_push(&found->all, span) ? 0 : fail_no_memory(error);
	}
	if (found->all.count)
		return 0;
	error_set(error, -EINVAL, "there is no function '%s'%s%s", name, *path ? " in " : "", path);
	struct near_names near = { .wanted = name };
	near_consider_symbols(&near, &maker->modules);
	near_suggest(&near, error);
	return named ? error_code(error) : add_remedy(error, "name a library as FUNCTION@FILE");
}

/** Takes START, START/SIZE or FIRST/LAST, where the starts are functions or numbers. */
static int find_spans(struct maker *maker, char *range, char *path, bool named, struct spans *found,
		      struct ptsight_error *error)
{
	const char *first = trim_spaces(strsep(&range, "/")),
		   *second = range ? trim_spaces(range) : NULL;
	uint64_t start;
	if (!isdigit((unsigned char)*first)) {
		TRY(find_function(maker, first, path, named, found, error));
	} else if (!second) {
		return fail(error, EINVAL, "an address needs a size, as in %s/0x100", first);
	} else {
		TRY(take_number(first, &start, error));
		if (!named)
			*path = '\0';
		TRY_MEMORY(vector_push(&found->all, (struct span){ start }), error);
	}
	if (!second || !found->all.count)
		return 0;
	struct span *span = &found->all.items[0];
	if (isdigit((unsigned char)*second) && found->all.count == 1)
		return take_number(second, &span->size, error);

	AUTO(vector) struct spans last = { 0 };
	TRY(find_function(maker, second, path, *path != '\0', &last, error));
	if (found->all.count != 1 || last.all.count != 1 || last.all.items[0].start < span->start)
		return fail(error, EINVAL, "a range needs one '%s', and one '%s' after it", first,
			    second);
	span->size = last.all.items[0].start + last.all.items[0].size - span->start;
	return 0;
}

static int add_span(struct maker *maker, const char *action, const struct span *span,
		    const char *path, struct ptsight_error *error)
{
	if (!span->size)
		return fail(error, EINVAL, "the range is empty; give it a size");
	if (*path && maker->options->system_wide)
		return fail(error, EINVAL,
			    "the kernel follows a file only for a process, so leave out -a");
	if (strpbrk(path, " ,\n"))
		return fail(error, EINVAL,
			    "the kernel takes no space or comma in a path, and %s has one; make a "
			    "hard link without",
			    path);
	size_t used = strlen(maker->text), room = FILTER_BYTES - used;
	int length = snprintf(maker->text + used, room, "%s%s 0x%lx/0x%lx%s%s", used ? "," : "",
			      action, span->start, span->size, *path ? "@" : "", path);
	maker->count++;
	return (size_t)length < room ? 0 : fail(error, EINVAL, "the paths are too long");
}

static int take_filter(struct maker *maker, char *filter, struct ptsight_error *error)
{
	filter = trim_spaces(filter);
	if (take_word(&filter, "start") || take_word(&filter, "stop"))
		return fail(error, EINVAL, "PT has only filter and tracestop; see --start, --stop");
	bool stops = !take_word(&filter, "filter") && take_word(&filter, "tracestop");
	char *range = strsep(&filter, "@"), path[PATH_MAX];
	if (!filter)
		snprintf(path, sizeof(path), "%s", maker->program);
	else if (!realpath(trim_spaces(filter), path))
		return fail(error, EINVAL, "cannot find %s: %s; give its path", trim_spaces(filter),
			    strerror(errno));

	AUTO(vector) struct spans found = { 0 };
	TRY(find_spans(maker, range, path, filter != NULL, &found, error));
	vector_each(span, &found.all)
		TRY(add_span(maker, stops ? "stop" : "filter", span, path, error));
	return 0;
}

/** Only perf's spelling has several in one, since a C++ name may hold commas. */
static int take_option(struct maker *maker, const char *option, struct ptsight_error *error)
{
	AUTO(free) char *copy = strdup(option);
	TRY_MEMORY(copy, error);
	char *rest = copy, *probe = copy;
	bool is_list = take_word(&probe, "filter") || take_word(&probe, "tracestop");
	for (char *filter; (filter = strsep(&rest, is_list ? "," : ""));)
		if (take_filter(maker, filter, error) < 0)
			return add_context(error, "--filter '%s'", option);
	return 0;
}

int filter_make(const struct recorder_options *options, const char *program, unsigned max_ranges,
		char text[FILTER_BYTES], struct ptsight_error *error)
{
	if (!max_ranges)
		return fail(error, ENOTSUP, "this CPU has no address filters; leave out --filter");
	struct maker maker = { options, program, .text = text };
	*text = '\0';
	int status = modules_init(&maker.modules, NULL) ? 0 : fail_no_memory(error);
	for (size_t i = 0; status == 0 && i < options->filter_count; i++)
		status = take_option(&maker, options->filters[i], error);
	modules_fini(&maker.modules);
	if (status == 0 && maker.count > max_ranges)
		return fail(error, EINVAL,
			    "the filters make %u ranges, and this CPU has %u; join some, as "
			    "FIRST/LAST or START/SIZE",
			    maker.count, max_ranges);
	return status;
}
