// Writing an initramfs: a cpio archive in the "newc" format. Paths in the guest are absolute.
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/map.h"

struct archive {
	const char *path;
	FILE *file;
	uint64_t size;
	struct map names; // the hashes of those that it has
};

/** Always call auto_archive(). */
int archive_open(struct archive *archive, const char *path, struct ptsight_error *error);
int archive_finish(struct archive *archive, struct ptsight_error *error);
void auto_archive(struct archive *archive);

/** Adds an entry with the @mode of stat(). Its folder must be there. A second one is left out. */
int archive_add(struct archive *archive, const char *name, uint32_t mode, const void *bytes,
		size_t size, struct ptsight_error *error);

/** Adds a copy of the host's file @path. */
int archive_add_file(struct archive *archive, const char *name, const char *path,
		     struct ptsight_error *error);

/**
 * Makes @path lead in the guest to what it does on the host, through the same folders and links. A
 * folder comes with all that it holds if @with_contents, and is otherwise empty.
 */
int archive_mirror(struct archive *archive, const char *path, bool with_contents,
		   struct ptsight_error *error);
