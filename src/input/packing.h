// Making a pack of a trace.
#pragma once

#include "input/source.h"
#include "pack/writer.h"

/**
 * Writes the input and the files of all its modules, and finishes the pack. The source must have
 * been opened to seek, and fed to its end, with no source lines looked up.
 */
int source_pack(struct source *source, bool with_sources, struct pack_writer *writer,
		struct ptsight_error *error);
