// The bump allocator. Chunks double in size, and the large ones ask for huge pages.
#include "base/arena.h"

#include <string.h>
#include <sys/mman.h>

#include "base/pages.h"

#define HEADER_BYTES 64
#define FIRST_CHUNK_BYTES (64ul << 10)
#define LAST_CHUNK_BYTES (4ul << 20)

struct arena_chunk {
	struct arena_chunk *older;
	size_t size;
};

void *arena_alloc(struct arena *arena, size_t size)
{
	size = ALIGN_UP(size, 8);
	if (size > arena->room || !arena->newest) {
		size_t usual = arena->newest ? MIN(arena->newest->size * 4, LAST_CHUNK_BYTES)
					     : FIRST_CHUNK_BYTES;
		size_t bytes = MAX(usual, size + HEADER_BYTES);
		struct arena_chunk *chunk = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
						 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (chunk == MAP_FAILED)
			return NULL;
		prefer_huge_pages(chunk, bytes);
		*chunk = (struct arena_chunk){ arena->newest, bytes };
		*arena = (struct arena){ chunk, (uint8_t *)chunk + HEADER_BYTES,
					 bytes - HEADER_BYTES };
	}
	void *memory = arena->next;
	arena->next += size;
	arena->room -= size;
	return memory;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
	void *copy = arena_alloc(arena, size + 1);
	return copy ? memcpy(copy, bytes, size) : NULL;
}

void arena_fini(struct arena *arena)
{
	for (struct arena_chunk *chunk = arena->newest, *older; chunk; chunk = older) {
		older = chunk->older;
		munmap(chunk, chunk->size);
	}
	*arena = (struct arena){ 0 };
}
