// Where a source file is looked for.
#include "symbol/source_file.h"

#include <limits.h>
#include <sys/stat.h>

#include "symbol/packed.h"

#define MAX_SOURCE_BYTES (64ul << 20)
#define SPELLINGS 2

char *source_whole_path(const struct source_place *place)
{
	// libdw has joined some paths with the folder already, which shows only if that is
	// relative.
	const char *folder = place->folder ? place->folder : "";
	size_t length = strlen(folder);
	bool is_whole = !length || *place->file == '/' ||
			(strncmp(place->file, folder, length) == 0 && place->file[length] == '/');
	char *path;
	if (asprintf(&path, "%s%s%s", is_whole ? "" : folder, is_whole ? "" : "/", place->file) < 0)
		return NULL;
	return path;
}

static int read_packed(const struct pack *pack, const char *const paths[SPELLINGS],
		       struct text_file *file, struct ptsight_error *error)
{
	for (size_t i = 0; i < SPELLINGS; i++) {
		const struct file_part *part =
			pack_find(pack, (struct pack_key){ PACK_SOURCE, paths[i] });
		if (part)
			return text_file_read_part(file, part, paths[i], MAX_SOURCE_BYTES, error);
	}
	return fail(error, ENODATA,
		    "%s is not in the pack %s; pack the trace with --sources, where that file is",
		    *paths, pack->name);
}

/** Returns the first place that has a file, or else the one to complain of. */
static const char *find_here(const char *symfs, const char *const paths[SPELLINGS],
			     char moved[PATH_MAX])
{
	for (size_t i = 0; *symfs && i < SPELLINGS; i++)
		if (snprintf(moved, PATH_MAX, "%s/%s", symfs, paths[i]) < PATH_MAX &&
		    access(moved, R_OK) == 0)
			return moved;
	for (size_t i = 0; i < SPELLINGS; i++)
		if (access(paths[i], R_OK) == 0)
			return paths[i];
	return *paths;
}

int source_file_read(const struct modules *modules, const struct source_place *place,
		     struct text_file *file, struct ptsight_error *error)
{
	*file = (struct text_file){ 0 };
	AUTO(free) char *whole = source_whole_path(place);
	if (!whole)
		return fail_no_memory(error);
	const char *const paths[SPELLINGS] = { whole, place->file };
	if (modules->pack)
		return read_packed(modules->pack, paths, file, error);
	char moved[PATH_MAX];
	struct stat status;
	const char *path = find_here(modules->symfs, paths, moved);
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return fail(error, EINVAL, "%s is not a regular file", path);
	int outcome = text_file_read(file, path, MAX_SOURCE_BYTES, error);
	return outcome == -ENOENT ? add_remedy(error, "supply it with --symfs DIR") : outcome;
}
