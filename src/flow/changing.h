// The blocks of changing code, which fast walks take as they take a file's.
//
// A space's current blocks are those that fit its code and its names at one time, and only they are
// linked to. As a view moves to another time, those that no longer fit are retired, and all links
// to them undone. A retired block keeps its counters, and comes back if its bytes do.
#pragma once

#include "flow/graph.h"

/** Keeps the offsets of changing code small, and its neighbours near. */
static inline uint64_t changing_bias(uint64_t vaddr)
{
	return vaddr >> 31 << 31;
}

/** Makes the current blocks of @view's space those of its time. */
void changing_enter_view(struct graph *graph, struct view *view);

/** Returns the current block at @vaddr, or NULL. */
struct block *changing_current(const struct view *view, uint64_t vaddr);

/** Returns the block at @vaddr in @mapping, where there is no current one; NULL without memory. */
struct block *changing_find(struct graph *graph, struct view *view, const struct mapping *mapping,
			    uint64_t vaddr);

/** Returns a block for an instruction of @length @bytes that goes on beyond @mapping, likewise. */
struct block *changing_find_split(struct graph *graph, struct view *view,
				  const struct mapping *mapping, uint64_t vaddr,
				  const uint8_t *bytes, size_t length);

/** Notes that the `next` of @from, or else a lane's @link, leads to @to. False without memory. */
bool changing_note_link(struct graph *graph, struct view *view, struct place to, struct block *from,
			uint32_t link);

void changing_free(struct changing_code *code);
