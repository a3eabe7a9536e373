// Where a source file is looked for.
#include "symbol/source_file.h"

#include <limits.h>
#include <sys/stat.h>

#include "symbol/packed.h"

#define MAX_SOURCE_BYTES (64ul << 20)

int source_file_read(const struct modules *modules, const char *path, struct text_file *file,
		     struct ptsight_error *error)
{
	*file = (struct text_file){ 0 };
	if (modules->pack)
		return modules_read_text(modules, (struct pack_key){ PACK_SOURCE, path }, path,
					 MAX_SOURCE_BYTES, file, error);
	char moved[PATH_MAX];
	struct stat status;
	snprintf(moved, sizeof(moved), "%s/%s", modules->symfs, path);
	path = *modules->symfs && access(moved, R_OK) == 0 ? moved : path;
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return fail(error, EINVAL, "%s is not a regular file", path);
	return text_file_read(file, path, MAX_SOURCE_BYTES, error);
}
