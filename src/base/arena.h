// A bump allocator whose allocations never move and are all freed together.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct arena {
	struct arena_chunk *newest;
	uint8_t *next;
	size_t room;
};

/** Returns zeroed memory, 8-byte aligned, or NULL. 64-byte sizes in a row keep to cache lines. */
void *arena_alloc(struct arena *arena, size_t size);

/** Returns a copy of @size bytes with a NUL after them, or NULL. */
void *arena_copy(struct arena *arena, const void *bytes, size_t size);

void arena_fini(struct arena *arena);
