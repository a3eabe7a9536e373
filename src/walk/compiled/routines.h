// The registers of compiled code, and the pieces that all blocks share.
#pragma once

#include "walk/compiled/run.h"
#include "x86/emit_compute.h"

// The state of the walk, in the registers that C preserves.
#define OUTCOME RBX
#define LIMIT RBP
#define NOW R12
#define COUNTERS R13
#define BIAS R14
#define RUN R15

// In flat code, more of the stack's. A helper neither sees nor preserves these.
#define TOP R9
#define TALLIES R10
#define CHARGED R11

#define FRAME(name) TOP, (int32_t)offsetof(struct frame, name)
#define STACK(name) RDI, (int32_t)offsetof(struct counts, stack.name)
#define FIELD(name) RUN, (int32_t)offsetof(struct run, name)

struct translation {
	struct compiled *compiled;
	const struct graph *graph;
	const struct counts *counts;
	uint8_t *code;
	bool is_complete;	  // see compiled_block
	const struct block *next; // whose code follows
};

static inline uint32_t here(const struct translation *t)
{
	return (uint32_t)(t->code - t->compiled->code);
}

/** Emits the first three arguments of every helper. */
void pass_state(struct translation *t);

/** Calls the run_step at @helper for the block in RCX. It leaves the old bias on the stack. */
void call_step(struct translation *t, size_t helper);

/** Likewise, and goes on where that says. */
void translate_jump_by(struct translation *t, size_t helper);

/** Emits open_call() in place, if that needs no helper. It spares two jumps, and is longer. */
bool inline_open_call(struct translation *t, const struct block *block, const struct block *callee);

/** Writes the start of the code: the entry, the exit, and calls and returns. */
void write_routines(struct translation *t);
