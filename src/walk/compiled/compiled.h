// The compiled walk: the hot part of the block graph, as machine code.
//
// The code takes outcomes, counts, and turns the traced calls and returns into real ones, so that
// the host's branch predictors learn the traced program. It leaves the shadow stack to the steps of
// walk.h, and returns at any block that is not ordinary, before it has changed anything for it.
#pragma once

#include "walk/compiled/strides.h"
#include "walk/counts.h"

#define WARM_VISITS 4 // after which a block is worth its code
#define LONG_RUNS 4   // after which it is worth a table of strides

/** A branch in the code, to that of a block or to where the walk ends before that block. */
struct fixup {
	const struct block *block;
	uint32_t at; // where its displacement is
	bool exits;
};

/** Such a branch to a block that has no code yet. */
struct waiting_branch {
	uint32_t at;
	uint32_t older; // as `waiting` in a compiled_block, for the one before it
};

struct block_list {
	VECTOR(const struct block *) all;
};

struct compiled_block {
	uint32_t start; // of its first code, which leads to the latest; or 0
	union {
		uint32_t
			waiting; // without code: one more than the index of its newest branch, or 0
		uint32_t open_way; // with code: where the branch for a way that it lacks is, or 0
	};
	bool open_way_is_taken;
	uint8_t long_runs; // how many more of those it has begun than short ones, in samples
	uint8_t visits;	   // in C since it was last considered, up to WARM_VISITS
	uint8_t versions;  // how often it has got code
	bool is_complete;  // that code knows every way out that it could
	bool is_chosen;
	bool is_dropped; // its latest code only ends the walk
};

/** All zeros has no code yet. */
struct compiled {
	uint8_t *code; // executable or writable, never both
	uint32_t size;
	size_t open_bytes; // that were last made writable
	uint64_t refreshes;
	// Where those routines are; the entry is at 0.
	uint32_t exit, leave, only_return, returns, calls, tail_calls;
	VECTOR(struct compiled_block) blocks; // by index
	VECTOR(struct fixup) fixups;	      // of the code that is being written
	VECTOR(struct waiting_branch) waiting;
	struct strides strides;

	struct block_list warm;
	uint64_t missed_steps; // at any of those
	bool counts_blocks;    // each way out of each, and not only the calls
	bool is_general;       // it calls C for each call and return, as trees and time need
	bool is_eager;	 // even cold blocks get code at once, which is slow but good for tests
	bool is_refused; // the system gives no executable memory
};

/** Makes room for all blocks of @graph; false without memory. */
bool compiled_fit(struct compiled *compiled, const struct graph *graph);

/** Returns the code of @block, or NULL. */
static inline const uint8_t *compiled_start(const struct compiled *compiled,
					    const struct block *block)
{
	uint32_t start = compiled->blocks.items[block->index].start;
	return start ? compiled->code + start : NULL;
}

/** Notes that @block was walked in C, although code might have done. */
static inline void compiled_miss(struct compiled *compiled, const struct block *block)
{
	uint8_t *visits = &compiled->blocks.items[block->index].visits;
	if (*visits == WARM_VISITS)
		compiled->missed_steps++;
	else if (++*visits == WARM_VISITS || compiled->is_eager)
		*visits = vector_push(&compiled->warm.all, block) ? WARM_VISITS : 0;
}

/** Notes whether the run of outcomes that @w is at would be worth strides. */
void compiled_sample(struct compiled *compiled, const struct walk *w);

/** Gives the warm blocks code if that has become worth two system calls. @counts tell the likely
 * ways. */
void compiled_refresh(struct compiled *compiled, struct graph *graph, const struct counts *counts);

/** Drops all code; the blocks start cold again. */
void compiled_forget(struct compiled *compiled);

void compiled_fini(struct compiled *compiled);
