// The mappings of one address space over time, and what they make of an address at any time.
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct mapping {
	uint64_t start, end;
	uint64_t time_ns;
	struct module *module; // NULL: an older mapping goes on here, with changing bytes
	uint64_t bias;	       // the address less the file offset
	bool changing;	       // its bytes are those of the lines, not those of a file
	uint64_t layout;       // see space_layout()
};

/** What some mappings together put at each address: pieces in order, none of which overlap. */
struct layer {
	VECTOR(struct layer_piece) pieces;
};

/** All zeros is empty. */
struct mappings {
	VECTOR(struct mapping) all; // by time
	// A Fenwick tree over groups of those, so that a search reads only a few layers.
	VECTOR(struct layer) layers;
};

/** Inserts @mapping before the index @at; false without memory. */
bool mappings_insert(struct mappings *mappings, size_t at, struct mapping mapping);

/**
 * Looks for @vaddr among the first @count, from the latest on. @found holds a range around it, and
 * is cut down to what no later mapping ends or starts in. Returns whether one with a module is
 * there.
 */
bool mappings_find(const struct mappings *mappings, size_t count, uint64_t vaddr,
		   struct mapping *found);

void mappings_fini(struct mappings *mappings);
