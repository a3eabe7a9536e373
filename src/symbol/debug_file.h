// Finding the separate file that holds a stripped program's names and lines.
#pragma once

#include "image/image.h"

/**
 * Returns the debug file of @image, which was opened as @path, or NULL. It looks by build ID and by
 * debug link, under @symfs (or "") first, and asks debuginfod if DEBUGINFOD_URLS is set.
 */
struct image *debug_file_open(const struct image *image, const char *path, const char *symfs);

/** Likewise only below @root, which may be "", for the file that has @path there. */
struct image *debug_file_under(const struct image *image, const char *path, const char *root);

bool debug_file_belongs(const struct image *image, const struct image *debug);

/** Returns the symbols that a stripped @image has in itself as MiniDebugInfo, or NULL. */
struct image *debug_file_unpack(const struct image *image);

/** Names the supplement: the file in which dwz has put the DWARF that several debug files share. */
struct supplement_link {
	const char *path;
	const uint8_t *build_id; // or in DWARF 5's form, a checksum
	size_t build_id_size;
	struct identity identity;
};

/** Returns false if @debug has no such link. */
bool supplement_link_read(const struct image *debug, struct supplement_link *link);

/** Returns the supplement for the program at @path, or NULL. It looks as debug_file_open() does. */
struct image *supplement_open(const struct supplement_link *link, const char *path,
			      const char *symfs);
