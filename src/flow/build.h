// Making blocks from code bytes. Only graph.c needs this.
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

/** Returns the block for the bytes that @view has at @vaddr, or NULL without memory. */
struct block *build_changing_block(struct graph *graph, const struct view *view,
				   const struct mapping *mapping, uint64_t vaddr);

/**
 * Returns a block for the one instruction at @vaddr, whose @bytes go on beyond @mapping, or NULL
 * without memory. What follows a file differs between processes, so it counts as changing code.
 */
struct block *build_split_block(struct graph *graph, const struct view *view,
				const struct mapping *mapping, uint64_t vaddr, const uint8_t *bytes,
				size_t length);

/** Adds the first block, which stands for missing code. */
bool build_missing_block(struct graph *graph);
