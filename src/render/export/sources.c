// Making whole paths of DWARF's, and numbering them.
#include "render/export/sources.h"

#include <limits.h>
#include <sys/stat.h>

#include "symbol/source_file.h"

/** Takes the last part off @path, which is absolute, for a `..`: behind a link, off its target. */
static void go_up(char path[PATH_MAX])
{
	char target[PATH_MAX];
	struct stat status;
	if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && realpath(path, target))
		memcpy(path, target, PATH_MAX);
	char *slash = strrchr(path, '/');
	slash[slash == path] = '\0';
}

/** Returns @whole without each `.`, and each `..` with its folder; NULL without memory. */
static char *simplify(const char *whole)
{
	char path[PATH_MAX] = { *whole == '/' ? '/' : '\0' };
	size_t floor = 0; // of a relative path: the length of the `..` that it starts with
	for (const char *part = whole; *(part += strspn(part, "/"));) {
		size_t length = strcspn(part, "/"), used = strlen(path);
		bool is_up = length == 2 && part[0] == '.' && part[1] == '.';
		if (used + length + 2 > PATH_MAX)
			return strdup(whole);
		if (is_up && *path == '/') {
			go_up(path);
		} else if (is_up && used > floor) {
			*(strrchr(path, '/') ?: path) = '\0';
		} else if (length > 1 || *part != '.') {
			snprintf(path + used, PATH_MAX - used, "%s%.*s",
				 used && path[used - 1] != '/' ? "/" : "", (int)length, part);
			floor = is_up ? strlen(path) : floor;
		}
		part += length;
	}
	return strdup(path);
}

static void check_source(const struct sources *sources, const struct source_place *place)
{
	struct ptsight_error problem = { 0 };
	AUTO(text_file) struct text_file file;
	if (source_file_read(sources->modules, place, &file, &problem) && problem.code == -ESTALE)
		send_warning(sources->doubts, "%s", problem.message);
}

/** Returns 0 without memory. */
static uint32_t number_path(struct sources *sources, const struct source_place *place)
{
	AUTO(free) char *whole = source_whole_path(place);
	AUTO(free) char *path = whole ? simplify(whole) : NULL;
	for (uint64_t key = path ? hash_text(0, path, strlen(path)) : 0; path; key++) {
		struct map_entry *entry = map_ensure(&sources->by_path, key);
		if (entry && entry->number) {
			if (strcmp(sources_path(sources, (uint32_t)entry->number), path) == 0)
				return (uint32_t)entry->number;
		} else if (entry && vector_push(&sources->paths, TAKE(path))) {
			if (sources->doubts)
				check_source(sources, place);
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
