// A circular buffer of 8-byte words.
#include "record/software/ring.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "packet/write.h"

#define WORD_BYTES sizeof(uint64_t)

/** The ring wraps only once it has its full size. */
static bool grow(struct packet_ring *ring, size_t needed)
{
	size_t capacity = MIN(MAX(needed, 2 * ring->capacity), ring->limit / WORD_BYTES);
	if (needed <= ring->capacity || capacity == ring->capacity)
		return true;
	uint64_t *words = realloc(ring->words, capacity * WORD_BYTES);
	if (!words)
		return false;
	ring->words = words;
	ring->capacity = capacity;
	return true;
}

bool ring_add(struct packet_ring *ring, const uint8_t *bytes, size_t size)
{
	size_t count = size / WORD_BYTES;
	if (!grow(ring, ring->count + count))
		return false;
	ring->end_offset += size;
	ring->has_dropped |= ring->count + count > ring->capacity;
	if (count > ring->capacity) {
		bytes += (count - ring->capacity) * WORD_BYTES;
		count = ring->capacity;
	}
	if (!count)
		return true;

	size_t at = (ring->first + ring->count) % ring->capacity;
	size_t straight = MIN(count, ring->capacity - at);
	memcpy(ring->words + at, bytes, straight * WORD_BYTES);
	memcpy(ring->words, bytes + straight * WORD_BYTES, (count - straight) * WORD_BYTES);
	size_t kept = MIN(ring->count + count, ring->capacity);
	ring->first = (ring->first + ring->count + count - kept) % ring->capacity;
	ring->count = kept;
	return true;
}

static void reverse(uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count / 2; i++) {
		uint64_t word = words[i];
		words[i] = words[count - 1 - i];
		words[count - 1 - i] = word;
	}
}

/** Puts the oldest word first, in place: a ring may take a gigabyte. */
static void unwrap(struct packet_ring *ring)
{
	reverse(ring->words, ring->first);
	reverse(ring->words + ring->first, ring->count - ring->first);
	reverse(ring->words, ring->count);
	ring->first = 0;
}

struct ring_view ring_view(struct packet_ring *ring)
{
	if (ring->first)
		unwrap(ring);
	uint8_t psb[PSB_BYTES];
	write_psb(psb);
	const uint8_t *bytes = (const uint8_t *)ring->words;
	size_t size = ring->count * WORD_BYTES;
	while (ring->has_dropped && size &&
	       (size < PSB_BYTES || memcmp(bytes, psb, PSB_BYTES) != 0)) {
		bytes += WORD_BYTES;
		size -= WORD_BYTES;
	}
	return (struct ring_view){ bytes, size, ring->end_offset - size };
}

void ring_clear(struct packet_ring *ring)
{
	// What follows bytes that were never given out needs a PSB too.
	bool is_lost = ring->has_dropped && !ring_view(ring).size;
	free(ring->words);
	*ring = (struct packet_ring){ ring->limit, .end_offset = ring->end_offset,
				      .has_dropped = is_lost };
}
