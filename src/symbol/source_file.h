// The source files that line tables name.
#pragma once

#include "base/text_file.h"
#include "symbol/lines.h"
#include "symbol/module.h"

/** Returns the path of @place's file from the folder of its compilation; NULL without memory. */
char *source_whole_path(const struct source_place *place);

/** The id in a pack of a source file that was newer than its binary. */
#define NEWER_SOURCE_ID "newer"

/**
 * Reads the file of @place, by its whole path or else as DWARF spells it: from under --symfs, or
 * else from there; but if the trace is in a pack, only from that. Always call text_file_fini().
 *
 * It fails with ESTALE if DWARF has a checksum that the file does not, or lacks one and has a
 * function on another line. Otherwise, without a checksum, it returns 1 if the file is newer than
 * the binary, and says that in @error.
 */
int source_file_read(const struct modules *modules, const struct source_place *place,
		     struct text_file *file, struct ptsight_error *error);
