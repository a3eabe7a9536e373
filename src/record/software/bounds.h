// Telling a timed runtime where functions start and end, so that it reads the clock wherever the
// flow leaves one, and nowhere else.
#pragma once

#include "perfdata/record.h"
#include "record/software/segment.h"
#include "symbol/module.h"

/**
 * Stores the @index of the bitmap for @map, a RECORD_MAP, or 0 if its functions are not known.
 * Returns false without memory.
 */
bool bounds_find(struct shared_segment *segment, struct modules *modules, const struct record *map,
		 uint32_t *index);
