// What compiled code and C share during one walk.
#pragma once

#include "walk/compiled/compiled.h"
#include "walk/walk.h"

#define HOST_FRAME_BYTES 16 // for each traced call: the bias, and a return address
#define CALLEE_IS_COUNTED (1u << 31)
#define CALLEE_IS_LOCAL (1u << 30)
#define CALLEE_FLAGS (CALLEE_IS_COUNTED | CALLEE_IS_LOCAL)

struct run;

/** Walks @block, and returns the code to go on with. */
typedef const uint8_t *run_step(struct run *run, uint64_t now, const uint8_t *outcome,
				const struct block *block, uint64_t bias);

struct run_helpers {
	/** @names is key_of_pair(the call's block, the callee's function and CALLEE_FLAGS). */
	void (*call)(struct run *run, uint64_t now, const uint8_t *outcome, uint64_t return_vaddr,
		     uint64_t names);
	void (*returned)(struct run *run, uint64_t now, const uint8_t *outcome);
	run_step *tail_jump, *indirect_jump, *indirect_call, *return_by_tip, *return_at_floor;
	run_step *strides; // also takes `stride_table`
};

struct run {
	struct run_helpers helpers;
	const uint8_t *stop; // the outcome before which nothing is certain, or NULL
	uintptr_t floor;     // the host's stack pointer without any traced call
	uintptr_t deepest;   // and with as many as there is room for; at first, the distance
	size_t first_frame;  // the index of the first that the code may have opened
	uint32_t stride_table;
	struct walk walk; // its `limit` is only for the code to load
	struct counter *link_counters;
	const uint64_t *link_vaddrs;
	struct compiled *compiled;
};

static inline bool is_plain_tail_call(const struct compiled *compiled, const struct block *from,
				      const struct block *to)
{
	return !compiled->is_general && !(from->flags & BLOCK_STUB) && starts_function(to);
}

/** Tells whether code can take an indirect branch to @to without a helper. */
static inline bool is_plain_target(const struct compiled *compiled, const struct block *from,
				   const struct block *to)
{
	if (from->shortcut == SHORTCUT_INDIRECT_CALL)
		return is_plain_call(from, to);
	if (from->flags & BLOCK_STUB) // that is, the code of a call to it can
		return starts_function(to);
	return stays_in_function(from, to) || is_plain_tail_call(compiled, from, to);
}

/** Returns whatever of the state is in registers to `walk`. */
typedef void run_entry(struct run *run, const uint8_t *start);

/** Sets the rest, once `walk` is set. */
void run_init(struct run *run, struct compiled *compiled);

/** Moves `walk` on, from @start, which is the code of its block. */
void run_from(struct run *run, const uint8_t *start);
