// Call stacks that wait to be resumed, found by a stack pointer or by how recently they ran.
#pragma once

#include "base/map.h"
#include "stack/frame.h"

#define MAX_SUSPENDED_STACKS (1u << 20)

/** Stack pointers are indexed in steps of this size. Where stacks share one, the newer wins. */
#define SUSPENDED_STEP_BYTES 16

struct waiting {
	struct waiting *newer, *older;
	size_t depth;	       // the index of the top frame
	struct frame frames[]; // from FRAME_BASE up
};

/** All zeros is empty. */
struct suspended_stacks {
	struct waiting *newest, *oldest;
	size_t count;
	struct map by_step;
};

/** Adds a copy of @depth frames from @first on, and drops the oldest of too many stacks. */
bool suspended_add(struct suspended_stacks *stacks, const struct frame *first, size_t depth);

/** Adds a copy of each stack of @other. Like suspended_add(), it returns false without memory. */
bool suspended_add_all(struct suspended_stacks *stacks, const struct suspended_stacks *other);

/** Takes @waiting off the shelf, for the caller to free. */
struct waiting *suspended_take(struct suspended_stacks *stacks, struct waiting *waiting);

/** Returns the stack that has a frame in the same step as @sp, or NULL. */
static inline struct waiting *suspended_near(const struct suspended_stacks *stacks, uint64_t sp)
{
	return map_get(&stacks->by_step, sp / SUSPENDED_STEP_BYTES);
}

/** Drops the stack whose outermost frame has @sp, if there is one. */
void suspended_drop_root(struct suspended_stacks *stacks, uint64_t sp);

void suspended_fini(struct suspended_stacks *stacks);
