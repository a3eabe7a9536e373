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
	struct graph *graph;
	const struct counts *counts;
	uint8_t *code;
	bool is_complete;	  // see compiled_block
	const struct block *next; // whose code follows
};

static inline uint32_t here(const struct translation *t)
{
	return (uint32_t)(t->code - t->compiled->code);
}

static inline void add_fixup(struct translation *t, uint8_t *displacement,
			     const struct block *block, bool exits)
{
	struct compiled *compiled = t->compiled;
	compiled->fixups.items[compiled->fixups.count++] =
		(struct fixup){ block, (uint32_t)(displacement - compiled->code), exits };
}

static inline void exit_if(struct translation *t, enum x86_condition condition,
			   const struct block *block)
{
	add_fixup(t, emit_branch(&t->code, condition), block, true);
}

static inline void go_if(struct translation *t, enum x86_condition condition,
			 const struct block *block)
{
	if (condition != X86_ALWAYS || block != t->next)
		add_fixup(t, emit_branch(&t->code, condition), block, false);
}

static inline int32_t counter_of(uint32_t index, size_t way)
{
	return (int32_t)(index * sizeof(struct counter) + way * sizeof(uint64_t));
}

static inline void count_way(struct translation *t, const struct block *block, size_t way)
{
	if (t->compiled->counts_blocks || (way && block->shortcut != SHORTCUT_CONDITIONAL))
		emit_count(&t->code, COUNTERS, counter_of(block->index, way));
	emit_add_constant(&t->code, NOW, block->instructions);
}

static inline void name_block(struct translation *t, const struct block *block)
{
	emit_move_constant(&t->code, RCX, (uintptr_t)block);
}

static inline void exit_unless_certain(struct translation *t, const struct block *block)
{
	emit_compare_memory(&t->code, OUTCOME, FIELD(stop));
	exit_if(t, X86_EQUAL, block);
}

static inline void exit_unless_room(struct translation *t, const struct block *block)
{
	emit_compare_memory(&t->code, RSP, FIELD(deepest));
	exit_if(t, X86_BELOW_OR_EQUAL, block);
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

// transfers.c

void translate_call(struct translation *t, const struct block *block);
void translate_tail_jump(struct translation *t, const struct block *block);
void translate_indirect(struct translation *t, const struct block *block);
