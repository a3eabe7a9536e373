// The latest packets of one stream, in a bounded amount of memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** With zeros and a `limit`, it is empty. It takes memory only as it fills. */
struct packet_ring {
	size_t limit; // in bytes

	uint64_t *words;
	size_t capacity, first, count; // in words
	uint64_t end_offset;	       // in the stream
	bool has_dropped;	       // since it was last emptied
};

struct ring_view {
	const uint8_t *bytes;
	size_t size;
	uint64_t offset; // in the stream
};

/**
 * Adds the next @size bytes of the stream; false without memory. The size, and the offset of each
 * PSB, are multiples of 8.
 */
bool ring_add(struct packet_ring *ring, const uint8_t *bytes, size_t size);

/**
 * Returns what the ring holds, until its next change. That starts at a PSB, unless it continues
 * what was there when the ring was emptied.
 */
struct ring_view ring_view(struct packet_ring *ring);

/** Empties the ring and frees its memory. The stream goes on. */
void ring_clear(struct packet_ring *ring);
