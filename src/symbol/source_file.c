// Where a source file is looked for.
#include "symbol/source_file.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "symbol/line_table.h"
#include "symbol/packed.h"

#define MAX_SOURCE_BYTES (64ul << 20)
#define SPELLINGS 2

// libiberty has it, and its package no header for it.
void *md5_buffer(const char *bytes, size_t size, void *digest);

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

/** These two return 1 if the file is newer than its binary. */
static int read_packed(const struct pack *pack, const char *const paths[SPELLINGS],
		       struct text_file *file, struct ptsight_error *error)
{
	for (size_t i = 0; i < SPELLINGS; i++) {
		const struct file_part *part =
			pack_find(pack, (struct pack_key){ PACK_SOURCE, paths[i] });
		bool is_newer = !part;
		if (!part)
			part = pack_find(
				pack, (struct pack_key){ PACK_SOURCE, paths[i], NEWER_SOURCE_ID });
		if (!part)
			continue;
		TRY(text_file_read_part(file, part, paths[i], MAX_SOURCE_BYTES, error));
		return is_newer;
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

static int read_here(const char *symfs, const char *const paths[SPELLINGS], uint64_t built_ns,
		     struct text_file *file, struct ptsight_error *error)
{
	char moved[PATH_MAX];
	struct stat status = { 0 };
	const char *path = find_here(symfs, paths, moved);
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return fail(error, EINVAL, "%s is not a regular file", path);
	int outcome = text_file_read(file, path, MAX_SOURCE_BYTES, error);
	if (outcome == -ENOENT)
		return add_remedy(error, "supply it with --symfs DIR");
	return outcome < 0 ? outcome : built_ns && ns_of(status.st_mtim) > built_ns;
}

int source_file_read(const struct modules *modules, const struct source_place *place,
		     struct text_file *file, struct ptsight_error *error)
{
	static const uint8_t no_md5[MD5_BYTES]; // as assemblers give a file that has none
	*file = (struct text_file){ 0 };
	AUTO(free) char *whole = source_whole_path(place);
	TRY_MEMORY(whole, error);
	const char *const paths[SPELLINGS] = { whole, place->file };
	const struct source_stamp *stamp = &place->stamp;
	int is_newer = modules->pack
			       ? read_packed(modules->pack, paths, file, error)
			       : read_here(modules->symfs, paths, stamp->built_ns, file, error);
	TRY(is_newer);
	_Alignas(uint32_t) uint8_t md5[MD5_BYTES];
	bool has_md5 = stamp->md5 && memcmp(stamp->md5, no_md5, MD5_BYTES) != 0;
	if (has_md5 ? memcmp(md5_buffer(file->text, file->size, md5), stamp->md5, MD5_BYTES) != 0
		    : lines_have_moved(stamp, file->text))
		return fail(error, ESTALE,
			    "%s has changed since it was compiled; supply the old one with --symfs "
			    "DIR, or rebuild and record again",
			    whole);
	if (is_newer && !has_md5)
		error_set(error, -ESTALE,
			  "%s is newer than its binary, and if it has changed, the counts are "
			  "beside the wrong text; rebuild, and record again",
			  whole);
	return is_newer && !has_md5;
}
