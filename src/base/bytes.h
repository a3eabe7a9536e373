// Unaligned little-endian loads and stores. Freestanding.
#pragma once

#include <stdint.h>

static inline uint16_t load_u16(const void *at)
{
	uint16_t value;
	__builtin_memcpy(&value, at, sizeof(value));
	return value;
}

static inline uint32_t load_u32(const void *at)
{
	uint32_t value;
	__builtin_memcpy(&value, at, sizeof(value));
	return value;
}

static inline uint64_t load_u64(const void *at)
{
	uint64_t value;
	__builtin_memcpy(&value, at, sizeof(value));
	return value;
}

static inline void store_u32(void *at, uint32_t value)
{
	__builtin_memcpy(at, &value, sizeof(value));
}

static inline void store_u64(void *at, uint64_t value)
{
	__builtin_memcpy(at, &value, sizeof(value));
}

/** Extends the sign of the low @bits bits of @value. */
static inline uint64_t sign_extend(uint64_t value, unsigned bits)
{
	return (uint64_t)((int64_t)(value << (64 - bits)) >> (64 - bits));
}
