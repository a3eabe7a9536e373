// One thread's call stack as of its last sample, and the time of each function on it.
//
// The fast walks know nothing of samples. At each, this copy catches up with the true stack: it
// keeps the frames that are marked `is_sampled`, so the cost does not grow with the depth.
#pragma once

#include "stack/stack.h"

struct sampled_frame {
	uint32_t function;
	uint32_t tally; // an index
	uint32_t node;	// in the tree, if there is one
};

struct time_tally {
	uint32_t function;
	uint32_t open_frames;
	struct times self;
	struct times total; // while it has open frames, less the clock as the first one opened
};

/** All zeros is empty, and has no tree. Functions that return false have run out of memory. */
struct sampled_stack {
	struct tree *tree;
	uint32_t base_node;		     // beneath the outermost frame
	VECTOR(struct sampled_frame) frames; // the outermost first
	struct times clock;
	VECTOR(struct time_tally) tallies;
	struct map tally_indexes; // by function, plus one
};

/** Returns the innermost frame, down to @base, that gets time: a stub's goes to its caller. */
struct frame *stack_sampled_top(const struct stack *stack, const struct frame *base);

/** Returns how many of the frames above @base, up to @top, are as they were at the last sample. */
size_t frames_sampled_depth(const struct frame *base, const struct frame *top);

/** Makes the frames those of @stack, up to @top. */
bool sampled_stack_follow_to(struct sampled_stack *sampled, struct stack *stack,
			     const struct frame *top);

static inline bool sampled_stack_follow(struct sampled_stack *sampled, struct stack *stack)
{
	return sampled_stack_follow_to(sampled, stack, stack_sampled_top(stack, stack->frames));
}

/** Closes all but the outermost @depth frames. */
void sampled_stack_cut(struct sampled_stack *sampled, size_t depth);

/** Opens a frame. With @is_local it is for a call within the function beneath. */
bool sampled_stack_push(struct sampled_stack *sampled, uint32_t function, bool is_local);

/** Gives @times to the top frame, of which there must be one. */
void sampled_stack_charge(struct sampled_stack *sampled, struct times times);

/** Returns the total of a function as if all frames closed now. */
struct times sampled_stack_total(const struct sampled_stack *sampled,
				 const struct time_tally *tally);

/** Sets all times to 0. */
void sampled_stack_clear(struct sampled_stack *sampled);

void sampled_stack_fini(struct sampled_stack *sampled);
