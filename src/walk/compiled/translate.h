// From blocks to machine code.
#pragma once

#include "walk/compiled/compiled.h"

#define MAX_TARGETS 256 // of an indirect branch, that its code knows
// These are for the code, and the exits that it needs.
#define MAX_BYTES_PER_BLOCK 640
#define MAX_BYTES_PER_TARGET 192
#define MAX_COUNTERS (INT32_MAX / sizeof(struct counter)) // that a displacement reaches
#define MAX_ROUTINE_BYTES 1024

/** Tells whether enough is known of @block for it to have code. */
bool can_translate(const struct block *block);

/** Appends the code of @blocks in their order, and links it with the rest; false without memory. */
bool translate(struct compiled *compiled, struct graph *graph, const struct counts *counts,
	       const struct block_list *blocks);

/** Makes the code of @block, which has some, end the walk at once. */
void translate_exit(struct compiled *compiled, const struct block *block);
