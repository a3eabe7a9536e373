// What one thread has executed: counters for each way out of each block, and its call stack.
#pragma once

#include "stack/stack.h"

/**
 * Two counters. A conditional block has one for each outcome. Any other block or link counts in the
 * second where a fast walk has left the call that it makes out of the stack's edges, and otherwise
 * in the first.
 */
struct counter {
	uint64_t ways[2];
};

struct counts {
	struct stack stack;
	VECTOR(struct counter) blocks; // by index, for all of the graph's
	VECTOR(struct counter) links;
	VECTOR(struct tally) tallies;
	struct map cut_blocks; // from key_of_pair(block, instructions that ran) to how often
	struct map watch_hits; // from key_of_pair(site, caller)
};

/** Makes the counters as many as the graph needs; false without memory. */
bool counts_fit(struct counts *counts, const struct graph *graph);

/** Returns the key in `watch_hits` for a watched block that is about to run. */
static inline uint64_t counts_hit_key(const struct counts *counts,
				      const struct block_detail *detail)
{
	const struct frame *frame = counts->stack.top;
	while (frame->kind == FRAME_LOCAL)
		frame--;
	return key_of_pair(detail->watch_site, frame_caller(frame));
}

static inline void counts_add_hit(struct counts *counts, uint64_t key)
{
	counts->stack.failed |= !map_count(&counts->watch_hits, key, 1);
}

/** Counts the target of an indirect branch that the plain path has taken. */
static inline void counts_add_link(struct counts *counts, const struct move *move)
{
	if (move->link != NO_LINK)
		counts->links.items[move->link].ways[0]++;
}

/** Adds the calls that only the counters hold to @edges; false without memory. */
bool counts_add_fast_edges(const struct counts *counts, const struct graph *graph,
			   struct map *edges);

/** An indirect call or jump to the start of a function. */
struct indirect_call {
	uint64_t site; // an instruction_key()
	uint32_t callee;
	uint64_t count;
};

/** How often each instruction ran, and each conditional branch was taken, by instruction_key(). */
struct instruction_counts {
	struct map executed, taken;
	struct map user_ns, kernel_ns, wait_ns; // as sampled; see instruction_times.h
	VECTOR(struct indirect_call) indirect_calls;
	struct map indirect_indexes; // plus one
};

static inline void auto_instruction_counts(struct instruction_counts *counts)
{
	map_fini(&counts->executed);
	map_fini(&counts->taken);
	map_fini(&counts->user_ns);
	map_fini(&counts->kernel_ns);
	map_fini(&counts->wait_ns);
	vector_fini(&counts->indirect_calls);
	map_fini(&counts->indirect_indexes);
}

/** Returns false without memory. */
bool instruction_counts_add_call(struct instruction_counts *counts, struct indirect_call call);

/**
 * Adds the instructions of @function, or for FUNCTION_NONE all of them and the indirect calls;
 * false without memory.
 */
bool counts_add_instructions(const struct counts *counts, const struct graph *graph,
			     uint32_t function, struct instruction_counts *sums);

/** Names an instruction by its function and its distance from that function's entry. */
static inline uint64_t instruction_key(uint32_t function, int32_t distance)
{
	return key_of_pair(function, (uint32_t)distance);
}

/** Returns the address that the module of @function gives the instruction with @key. */
static inline uint64_t instruction_vaddr(const struct function *function, uint64_t key)
{
	return function->vaddr + (uint64_t)(int64_t)(int32_t)key;
}

struct compiled;

/** Advances @decoder through everything ordinary. It is the listener's walk_fast. */
void counts_walk_fast(struct counts *counts, struct decoder *decoder, struct compiled *compiled);

/** As counts_walk_fast(), but leaves every change of the stack to the plain path. */
void counts_walk_in_frame(struct counts *counts, struct decoder *decoder);

/** Sets all counters to 0, as if the open frames had only just been opened. */
void counts_clear(struct counts *counts);

void counts_fini(struct counts *counts);
