// Whole numbers from floating-point ones. A cast is undefined beyond its type's range, which the
// times of a damaged trace can reach.
#pragma once

#include <stdint.h>

/** Returns @number without its fraction, or the nearest value that fits. */
static inline uint64_t saturate_u64(double number)
{
	return number >= 0x1p64 ? UINT64_MAX : number > 0 ? (uint64_t)number : 0;
}
