// Making whole paths of DWARF's, and numbering them.
#include "export/sources.h"

#include "symbol/source_file.h"

/** Drops each `.`, and each `..` with the folder before it, by the text alone. */
static void simplify(char *path)
{
	char *floor = path + (*path == '/'), *end = floor;
	for (const char *part = path; *(part += strspn(part, "/"));) {
		size_t length = strcspn(part, "/");
		bool is_up = length == 2 && part[0] == '.' && part[1] == '.';
		if (is_up && end > floor) {
			while (end > floor && *--end != '/')
				continue;
		} else if (length > 1 || *part != '.') {
			if (end > path && end[-1] != '/')
				*end++ = '/';
			end = (char *)memmove(end, part, length) + length;
			floor = is_up ? end : floor;
		}
		part += length;
	}
	*end = '\0';
}

/** Returns 0 without memory. */
static uint32_t number_path(struct sources *sources, const struct source_place *place)
{
	AUTO(free) char *path = source_whole_path(place);
	if (path)
		simplify(path);
	for (uint64_t key = path ? hash_text(0, path, strlen(path)) : 0; path; key++) {
		struct map_entry *entry = map_ensure(&sources->by_path, key);
		if (entry && entry->number) {
			if (strcmp(sources_path(sources, (uint32_t)entry->number), path) == 0)
				return (uint32_t)entry->number;
		} else if (entry && vector_push(&sources->paths, TAKE(path))) {
			return (uint32_t)(entry->number = sources->paths.count);
		} else {
			break;
		}
	}
	return 0;
}

struct position sources_add(struct sources *sources, const struct source_place *place)
{
	struct map_entry *entry =
		map_ensure(&sources->by_spelling,
			   hash_mix(hash_mix(0, (uintptr_t)place->folder), (uintptr_t)place->file));
	if (entry && !entry->number)
		entry->number = number_path(sources, place);
	if (entry && entry->number)
		return (struct position){ (uint32_t)entry->number, place->line };
	sources->failed = true;
	return (struct position){ 0 };
}

static struct lines *lines_of(struct sources *sources, struct module *module)
{
	struct lines *lines = module ? module_lines(sources->modules, module) : NULL;
	sources->failed |= module && !lines;
	return lines;
}

struct position sources_locate(struct sources *sources, struct module *module, uint64_t vaddr)
{
	struct lines *lines = lines_of(sources, module);
	struct source_place place;
	return lines && lines_place(lines, vaddr, &place) ? sources_add(sources, &place)
							  : (struct position){ 0 };
}

struct position sources_declaration(struct sources *sources, struct module *module, uint64_t vaddr)
{
	struct lines *lines = lines_of(sources, module);
	struct source_place place;
	return lines && lines_declaration(lines, vaddr, &place)
		       ? sources_add(sources, &place)
		       : sources_locate(sources, module, vaddr);
}

void auto_sources(struct sources *sources)
{
	vector_each(path, &sources->paths)
		free(*path);
	vector_fini(&sources->paths);
	map_fini(&sources->by_spelling);
	map_fini(&sources->by_path);
}
