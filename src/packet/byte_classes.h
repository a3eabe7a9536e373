// What the two fast loops for AVX2 share.
#pragma once

#include <immintrin.h>

#include "base/bytes.h"
#include "base/macros.h"
#include "packet/packet.h"
#include "packet/runs.h"

#define AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt")))
#define MAX_SINGLES 8
#define TABLE(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)

AVX2 static inline __m256i load(const uint8_t *at)
{
	return _mm256_loadu_si256((const __m256i *)at);
}

AVX2 static inline void store(uint8_t *at, __m256i value)
{
	_mm256_storeu_si256((__m256i *)at, value);
}

AVX2 static inline __m256i all(unsigned byte)
{
	return _mm256_set1_epi8((char)byte);
}

/** Returns all ones in each byte whose bits under @mask are @value. */
AVX2 static inline __m256i matches(__m256i bytes, unsigned mask, unsigned value)
{
	return _mm256_cmpeq_epi8(bytes & all(mask), all(value));
}

/** As is_short_cyc(), for each of the bytes from @at on. */
AVX2 static inline __m256i are_short_cycs(const uint8_t *at)
{
	return matches(load(at), 7, 7) & matches(load(at + 1), 1, 0) &
	       ~(matches(load(at + 1), 0xff, HEADER_EXTENDED) &
		 matches(load(at + 2), 0xff, EXTENDED_OVF));
}

/**
 * Turns steps of one single into steps of all that follow each other, and what comes after them.
 */
AVX2 static inline void join_singles(struct byte_classes *classes, size_t size, bool with_flows)
{
	// Each pass doubles the longest run: one that is still whole takes on the step after it.
	for (unsigned run = 1; run < MAX_SINGLES; run *= 2) {
		for (size_t at = 0; at < size; at += 32) {
			uint8_t *singles = classes->singles + at, *steps = classes->steps + at;
			__m256i whole = _mm256_cmpeq_epi8(load(singles), all(run));
			store(singles, _mm256_add_epi8(load(singles), whole & load(singles + run)));
			store(steps, _mm256_add_epi8(load(steps), whole & load(steps + run)));
			uint8_t *flows = classes->flows + at;
			if (with_flows)
				store(flows,
				      _mm256_add_epi8(load(flows), whole & load(flows + run)));
		}
	}
}
