// From names to the addresses of one process.
#include "record/marks.h"

#include "symbol/lookup.h"

bool marks_init(struct marks *marks, const struct recorder_options *options)
{
	*marks = (struct marks){ 0 };
	for (enum mark_kind kind = 0; kind < MARK_KINDS; kind++)
		if (options->marks[kind])
			marks->names[marks->count++] =
				(struct marked_name){ kind, options->marks[kind] };
	for (size_t i = 0; i < options->probed_count; i++)
		marks->names[marks->count++] =
			(struct marked_name){ MARK_ARGUMENTS, options->probed[i] };
	return modules_init(&marks->modules, NULL);
}

void marks_fini(struct marks *marks)
{
	modules_fini(&marks->modules);
}

/** A part is what follows the head of a function, and would count each call of that twice. */
static bool find_entries(const struct module *module, const char *name, struct addresses *entries)
{
	AUTO(vector) struct addresses parts = { 0 };
	vector_each(symbol, &module->symbols.all)
		if (symbol_has_name(symbol, name) &&
		    !symbol_add_entries(module, symbol,
					strstr(symbol->name, ".part.") ? &parts : entries))
			return false;
	return entries->vaddrs.count ||
	       vector_append(&entries->vaddrs, parts.vaddrs.items, parts.vaddrs.count);
}

static bool find_name(struct marked_name *marked, struct module *module, const struct record *map,
		      struct mark_list *list)
{
	AUTO(vector) struct addresses entries = { 0 };
	if (!find_entries(module, marked->name, &entries))
		return false;

	AUTO(map) struct map seen = { 0 }; // a function is in several tables
	vector_each(entry, &entries.vaddrs) {
		const struct segment *segment = image_segment_at_vaddr(module->image, *entry);
		if (!segment || map_find(&seen, *entry))
			continue;
		uint64_t distance =
			*entry - segment->vaddr + segment->file_offset - map->map.file_offset;
		if (distance >= map->map.size)
			continue;
		marked->is_found = true;
		if (!map_add(&seen, *entry) ||
		    !vector_push(&list->all, (struct mark){ marked->kind, map->map.start + distance,
							    marked->name, module, *entry }))
			return false;
	}
	return true;
}

bool marks_supply(struct marks *marks, const struct record *map, const char *source)
{
	struct module *module = modules_get_file(&marks->modules, map->text, &map->map.identity);
	if (module && !module->image)
		module_try_file(module, "%s", source);
	return module != NULL;
}

bool marks_find(struct marks *marks, const struct record *map, struct mark_list *list)
{
	if (!marks_any(marks) || map->text[0] != '/' || strcmp(map->text, ANONYMOUS_PATH) == 0)
		return true;
	struct module *module = modules_get_file(&marks->modules, map->text, &map->map.identity);
	if (!module || !module_load_symbols(&marks->modules, module))
		return false;
	for (size_t i = 0; i < marks->count; i++)
		if (!find_name(&marks->names[i], module, map, list))
			return false;
	return true;
}

int marks_check(const struct marks *marks, size_t index, struct ptsight_error *error)
{
	static const char *const options[] = { "--trigger", "--start", "--stop", "--args" };
	const struct marked_name *marked = &marks->names[index];
	if (marked->is_found)
		return 0;
	struct near_names near = { .wanted = marked->name };
	near_consider_symbols(&near, &marks->modules);
	error_set(error, -ESRCH, "%s had no effect: no file of the program has a function '%s'%s",
		  options[marked->kind], marked->name,
		  marked->kind == MARK_ARGUMENTS ? ", unless it is inlined everywhere" : "");
	near_suggest(&near, error);
	return error_code(error);
}
