// The source files that line tables name.
#pragma once

#include "base/text_file.h"
#include "symbol/lines.h"
#include "symbol/module.h"

/** Returns the path of @place's file from the folder of its compilation; NULL without memory. */
char *source_whole_path(const struct source_place *place);

/**
 * Reads the file of @place, by its whole path or else as DWARF spells it: from under --symfs, or
 * else from there; but if the trace is in a pack, only from that. Always call text_file_fini().
 */
int source_file_read(const struct modules *modules, const struct source_place *place,
		     struct text_file *file, struct ptsight_error *error);
