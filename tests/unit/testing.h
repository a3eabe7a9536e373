// cmocka, and a seeded source of random numbers.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#undef fail // cmocka has its own

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/** SplitMix64. */
static inline uint64_t random_next(uint64_t *seed)
{
	uint64_t mixed = *seed += 0x9e3779b97f4a7c15u;
	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebu;
	return mixed ^ mixed >> 31;
}

static inline unsigned random_below(uint64_t *seed, size_t limit)
{
	return limit ? (unsigned)(random_next(seed) % limit) : 0;
}

static inline bool random_chance(uint64_t *seed, unsigned percent)
{
	return random_below(seed, 100) < percent;
}
