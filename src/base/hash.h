// Hashes that are quick, and no defence against an adversary. Freestanding.
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t hash_u64(uint64_t key)
{
	return key * 0x9e3779b97f4a7c15u >> 32;
}

/** Folds @value into @hash, to make one key of a series of values. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	return (hash ^ hash >> 32 ^ value) * 0x9e3779b97f4a7c15u;
}

static inline uint64_t hash_text(uint64_t hash, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		hash = (hash ^ (uint8_t)text[i]) * 0x100000001b3u;
	return hash;
}
