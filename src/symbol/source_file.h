// The source files that line tables name.
#pragma once

#include "base/text_file.h"
#include "symbol/module.h"

/**
 * Reads the source file that DWARF calls @path: from under --symfs, or else from that path; but if
 * the trace is in a pack, only from there. Always call text_file_fini().
 */
int source_file_read(const struct modules *modules, const char *path, struct text_file *file,
		     struct ptsight_error *error);
