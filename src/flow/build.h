// Making blocks from code bytes. Only the graph's own files need this.
#pragma once

#include "flow/graph.h"

/**
 * Finds the function at @vaddr of @mapping, and the address that its module gives that place; false
 * without memory. Only generated code needs the @view.
 */
bool locate_function(struct graph *graph, const struct view *view, const struct mapping *mapping,
		     uint64_t vaddr, uint64_t *module_vaddr, struct extent *extent);

/** Returns the block at @vaddr in the file of @mapping, or NULL without memory. */
struct block *build_file_block(struct graph *graph, enum x86_mode mode,
			       const struct mapping *mapping, uint64_t vaddr);

struct code_bytes {
	uint64_t vaddr;
	const uint8_t *bytes;
	size_t size;
	// They are one instruction that goes on beyond its mapping. What follows a file differs
	// between processes, so that counts as changing code, which no fast walk takes.
	bool is_split;
};

/** Returns the block of @code in @mapping, which may be one of @known; NULL without memory. */
struct block *build_changing_block(struct graph *graph, const struct view *view,
				   const struct mapping *mapping, struct code_bytes code,
				   struct map *known);

/** Tells whether the changing code at @vaddr is still of the function that @block was made in. */
bool block_is_in_place(struct graph *graph, const struct view *view, const struct mapping *mapping,
		       const struct block *block, uint64_t vaddr);

/** Adds the first block, which stands for missing code. */
bool build_missing_block(struct graph *graph);
