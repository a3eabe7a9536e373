// Call stacks that wait to be resumed, found by a stack pointer or by how recently they ran.
#pragma once

#include "stack/frame.h"
#include "base/map.h"

#define MAX_SHELVED_STACKS (1u << 20)

/** Stack pointers are indexed in steps of this many bytes. Where stacks share one, the newer wins.
 */
#define SHELF_STEP_BYTES 16

struct waiting {
	struct waiting *newer, *older;
	size_t depth;	       // the index of the top frame
	struct frame frames[]; // from FRAME_BASE up
};

/** All zeros is an empty shelf. */
struct shelf {
	struct waiting *newest, *oldest;
	size_t count;
	struct map by_step;
};

/** Adds a copy of @depth frames from @first on, and drops the oldest stack if there are too many.
 */
bool shelf_add(struct shelf *shelf, const struct frame *first, size_t depth);

/** Adds a copy of each stack of @other. Like shelf_add(), it returns false without memory. */
bool shelf_add_all(struct shelf *shelf, const struct shelf *other);

/** Takes @waiting off the shelf, for the caller to free. */
struct waiting *shelf_take(struct shelf *shelf, struct waiting *waiting);

/** Returns the stack that has a frame in the same step as @sp, or NULL. */
static inline struct waiting *shelf_near(const struct shelf *shelf, uint64_t sp)
{
	return map_get(&shelf->by_step, sp / SHELF_STEP_BYTES);
}

/** Drops the stack whose outermost frame has @sp, if there is one. */
void shelf_drop_root(struct shelf *shelf, uint64_t sp);

void shelf_fini(struct shelf *shelf);
