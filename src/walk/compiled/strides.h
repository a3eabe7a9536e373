// Strides: tables that take eight outcomes at once, within one frame.
//
// Code mispredicts wherever the traced program did. In a long run of conditional branches, such as
// the inner loop of a compressor, one lookup for eight of them is several times as fast. Short runs
// would lose by it, so only blocks that samples have found in long ones use the tables.
#pragma once

#include "flow/graph.h"

#define STRIDE_OUTCOMES 8

struct walk;

/** Where a block leads for eight outcomes. All zeros is not known yet. */
struct stride {
	uint32_t to; // where its end's table starts; or if it takes fewer outcomes, the index of a
		     // block
	uint32_t instructions : 24, outcomes : 8;
};

/** All zeros has no tables. */
struct strides {
	VECTOR(struct stride) all;	     // each table has one for each value of eight outcomes
	VECTOR(const struct block *) blocks; // of the tables
	struct map tables; // from a block's index to where in `all` its table starts
};

/** Tells whether the next @outcomes or more are all taken within the frame. */
bool is_in_long_run(const struct walk *w, size_t outcomes);

/** Gives @block a table if there is room, and stores where that starts. */
bool strides_add(struct strides *strides, const struct block *block, uint32_t *table);

/** Moves @w on from the block of @table, and returns whether it did. It counts no block. */
bool walk_strides(struct walk *w, struct strides *strides, uint32_t table);

/** Empties the tables of changing code, some of whose links have been undone. */
void strides_forget_changing(struct strides *strides);

void strides_fini(struct strides *strides);
