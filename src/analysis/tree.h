// The calling-context tree: one node for each distinct call stack.
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "symbol/module.h"

#define TREE_ROOT 0
#define TREE_OVERFLOW 1 // takes all contexts beyond the limit
#define DEFAULT_MAX_CONTEXTS (2u << 20)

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
	uint32_t count, limit;
	uint32_t *buckets;
	uint32_t bucket_mask;
};

/** Returns false without memory. */
bool tree_init(struct tree *tree, uint32_t limit);
void tree_fini(struct tree *tree);

/** Leaves only the root and the node of the overflow, without counts. */
void tree_empty(struct tree *tree);

uint32_t tree_find_child(struct tree *tree, uint32_t parent, uint32_t function);

/** Returns the node of @function called from @parent, a new one if need be. */
static inline uint32_t tree_child(struct tree *tree, uint32_t parent, uint32_t function)
{
	uint32_t recent = tree->nodes[parent].recent_child;
	return tree->nodes[recent].function == function ? recent
							: tree_find_child(tree, parent, function);
}
