// The calling-context tree: one node for each distinct call stack. The stacks may stand on nodes
// of tasks: a program's under the root, and a thread's under that. See profile/task_roots.h.
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "packet/timing.h"
#include "stack/times.h"
#include "symbol/module.h"

#define TREE_ROOT 0
#define TREE_OVERFLOW 1 // takes all contexts beyond the limit
#define DEFAULT_MAX_CONTEXTS (2u << 20)

enum tree_roots {
	ROOTS_NONE,
	ROOTS_PROGRAMS,
	ROOTS_THREADS,
	ROOTS_THREADS_WITH_ROOM, // only while the tree is far from its limit
};

struct node {
	uint32_t parent; // always a lower index
	uint32_t function;
	uint32_t recent_child; // spares most calls the hash table
	uint32_t next_in_bucket;
	uint64_t self;
	uint64_t calls;
};

struct tree {
	struct node *nodes; // reserved for the limit, so they never move
	// Of each node itself; likewise, and untouched unless there are any.
	spent_t *spent;
	struct times *times;
	uint32_t count, limit;
	uint32_t *buckets;
	uint32_t bucket_mask;

	// If not NULL, only scripts' functions make contexts. All other code that runs for one is
	// its child FUNCTION_OMITTED, and the rest lies flat under the root or the task.
	const struct modules *scripts;
};

/** Returns false without memory. */
bool tree_init(struct tree *tree, uint32_t limit);
void tree_fini(struct tree *tree);

/** Leaves only the root and the node of the overflow, without counts. It must have no times. */
void tree_empty(struct tree *tree);

/** Sets all counts to 0. */
void tree_clear(struct tree *tree);

static inline bool spent_is_zero(spent_t spent)
{
	return !(spent[SPENT_CYCLES] | spent[SPENT_TICKS]);
}

static inline void tree_add_spent(struct tree *tree, uint32_t node, spent_t spent)
{
	if (!spent_is_zero(spent))
		tree->spent[node] += spent;
}

static inline bool node_has_counts(const struct tree *tree, uint32_t node)
{
	return tree->nodes[node].self || tree->nodes[node].calls ||
	       !spent_is_zero(tree->spent[node]) || !times_are_zero(tree->times[node]);
}

/** Tells whether any contexts were beyond the limit. A tree of all zeros has none. */
static inline bool tree_has_overflowed(const struct tree *tree)
{
	return tree->nodes && node_has_counts(tree, TREE_OVERFLOW);
}

/**
 * Returns a new array that tells of each node whether it, or one beneath it, has any counts, as a
 * stub's need not. Returns NULL without memory.
 */
bool *tree_find_counted(const struct tree *tree);

uint32_t tree_find_child(struct tree *tree, uint32_t parent, uint32_t function);

/** Returns the node of @function called from @parent, a new one if need be. */
static inline uint32_t tree_child(struct tree *tree, uint32_t parent, uint32_t function)
{
	uint32_t recent = tree->nodes[parent].recent_child;
	return tree->nodes[recent].function == function ? recent
							: tree_find_child(tree, parent, function);
}
