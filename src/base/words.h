// A growable array of 64-bit words, written for a cursor to read.
#pragma once

#include <stdint.h>

#include "base/macros.h"
#include "base/vector.h"

/** All zeros is empty. */
struct words {
	VECTOR(uint64_t) all;
	bool failed; // memory ran out, and words are missing
};

static inline void words_add(struct words *words, const uint64_t *values, size_t count)
{
	words->failed = words->failed || !vector_append(&words->all, values, count);
}

#define words_put(words, ...)                               \
	words_add(words, (const uint64_t[]){ __VA_ARGS__ }, \
		  ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })))

static inline size_t words_bytes(const struct words *words)
{
	return words->all.count * sizeof(uint64_t);
}
