// Finding the separate file that holds a stripped program's names and lines.
#pragma once

#include "image/image.h"

/**
 * Returns the debug file of @image, which was opened as @path, or NULL. It looks by build ID and by
 * debug link, under @symfs (or "") first, and asks debuginfod if DEBUGINFOD_URLS is set.
 */
struct image *debug_file_open(const struct image *image, const char *path, const char *symfs);
