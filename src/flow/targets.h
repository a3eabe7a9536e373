// Where indirect branches have led, in one layout of one address space.
//
// Each lane has such a cache. A lane is what one consumer of a live trace decodes with: see
// graph.h.
#pragma once

#include <stdint.h>

#include "base/macros.h"
#include "base/vector.h"

#define TARGET_SET_BITS 14
#define NO_TARGET_VADDR 0x9e3779b97f4a7c15u // it is not canonical

struct place {
	struct block *block;
	uint64_t bias;
};

/** A recent target of an indirect branch. */
struct cached_target {
	uint64_t vaddr;
	struct place place;
	uint32_t from; // a block's index, which is never 0 here
	uint32_t link;
};

/** All zeros is empty. */
struct targets {
	uint64_t layout;
	// For compiled code: where the target of each link is, or NO_TARGET_VADDR.
	VECTOR(uint64_t) link_vaddrs;
	VECTOR(uint32_t) placed_links;
	// Likewise, once it has set the flag: the blocks that have lost a `next` since it looked.
	bool has_code;
	VECTOR(const struct block *) unlinked;
	uint32_t used_set_count;
	uint16_t used_sets[1 << TARGET_SET_BITS];
	bool is_used[1 << TARGET_SET_BITS];
	struct cached_target sets[1 << TARGET_SET_BITS][2]; // the newer one first
};

static inline uint32_t target_set_of(uint32_t from, uint64_t vaddr)
{
	return ((uint32_t)vaddr + from * 0x3779b1u) * 0x9e3779b1u >> (32 - TARGET_SET_BITS);
}

/** Returns where the indirect branch of the block @from leads for @vaddr, or NULL. */
static inline const struct cached_target *targets_find(const struct targets *targets, uint32_t from,
						       uint64_t vaddr)
{
	const struct cached_target *set = targets->sets[target_set_of(from, vaddr)];
	if (likely(set[0].vaddr == vaddr && set[0].from == from))
		return set;
	return set[1].vaddr == vaddr && set[1].from == from ? set + 1 : NULL;
}

/** These two return false without memory. */
bool targets_fit(struct targets *targets, size_t link_count);
bool targets_add(struct targets *targets, struct cached_target target);

/** Forgets the @link from the block @from to @vaddr. */
void targets_remove(struct targets *targets, uint32_t from, uint64_t vaddr, uint32_t link);

/** Forgets all, unless they are of @layout. */
void targets_enter_layout(struct targets *targets, uint64_t layout);

void targets_free(struct targets *targets);
