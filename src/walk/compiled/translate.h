// From blocks to machine code.
#pragma once

#include "walk/compiled/compiled.h"

#define MAX_TARGETS 24				      // of an indirect branch, that its code knows
#define MAX_BYTES_PER_BLOCK (256 + 128 * MAX_TARGETS) // its code, and the exits that it needs
#define MAX_COUNTERS (INT32_MAX / sizeof(struct counter)) // that a displacement reaches
#define MAX_ROUTINE_BYTES 1024

/** Tells whether enough is known of @block for it to have code. */
bool can_translate(const struct block *block);

/** Appends the code of @blocks in their order, and links it with the rest; false without memory. */
bool translate(struct compiled *compiled, const struct graph *graph, const struct counts *counts,
	       const struct block_list *blocks);
