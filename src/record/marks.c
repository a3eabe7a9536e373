// From names to the addresses of one process.
#include "record/marks.h"

#include "symbol/lookup.h"

bool marks_init(struct marks *marks, const char *const names[MARK_KINDS])
{
	*marks = (struct marks){ 0 };
	memcpy(marks->names, names, sizeof(marks->names));
	return modules_init(&marks->modules, NULL);
}

void marks_fini(struct marks *marks)
{
	modules_fini(&marks->modules);
}

bool marks_any(const struct marks *marks)
{
	return marks->names[MARK_TRIGGER] || marks->names[MARK_START] || marks->names[MARK_STOP];
}

static bool find_kind(struct marks *marks, enum mark_kind kind, const struct module *module,
		      const struct record *map, struct mark_list *list)
{
	AUTO(vector) struct addresses entries = { 0 };
	vector_each(symbol, &module->symbols.all)
		if (symbol_has_name(symbol, marks->names[kind]) &&
		    !symbol_add_entries(module, symbol, &entries))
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
		marks->found[kind] = true;
		if (!map_add(&seen, *entry) ||
		    !vector_push(&list->all, (struct mark){ kind, map->map.start + distance }))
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
	for (enum mark_kind kind = 0; kind < MARK_KINDS; kind++)
		if (marks->names[kind] && !find_kind(marks, kind, module, map, list))
			return false;
	return true;
}

int marks_check(const struct marks *marks, enum mark_kind kind, struct ptsight_error *error)
{
	static const char *const options[MARK_KINDS] = { "--trigger", "--start", "--stop" };
	if (!marks->names[kind] || marks->found[kind])
		return 0;
	struct near_names near = { .wanted = marks->names[kind] };
	near_consider_symbols(&near, &marks->modules);
	error_set(error, -ESRCH, "%s had no effect: no file of the program has a function '%s'",
		  options[kind], marks->names[kind]);
	near_suggest(&near, error);
	return error_code(error);
}
