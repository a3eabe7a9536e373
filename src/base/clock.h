// The clock that every timestamp of a software recording comes from.
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/macros.h"

static inline uint64_t monotonic_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}
