// CLOCK_MONOTONIC at less than half of the vdso's cost, for the start of a system call: the time
// stamp counter, scaled from a recent reading of both. Only durations depend on it, and no order.
#pragma once

#include "system.h"

#define QUICK_RATE_SHIFT 24
#define QUICK_RATE_TICKS (UINT64_C(1) << 22) // over which a rate is measured; a millisecond or so

/** All zeros has had no reading. */
struct quick_clock {
	uint64_t tsc, time_ns;
	uint64_t first_tsc, first_ns; // of the stretch that gives the next rate
	uint64_t ns_per_tick;	      // shifted; 0 until it is known
};

/** Returns the exact time, and goes on from that. */
static inline uint64_t quick_clock_set(struct quick_clock *clock)
{
	clock->time_ns = clock_now_ns();
	clock->tsc = __builtin_ia32_rdtsc();
	uint64_t ticks = clock->tsc - clock->first_tsc;
	if (ticks < QUICK_RATE_TICKS)
		return clock->time_ns;
	// A stretch that is far too long may have been on CPUs whose counters differ.
	clock->ns_per_tick =
		ticks < 16 * QUICK_RATE_TICKS
			? ((clock->time_ns - clock->first_ns) << QUICK_RATE_SHIFT) / ticks
			: 0;
	clock->first_tsc = clock->tsc;
	clock->first_ns = clock->time_ns;
	return clock->time_ns;
}

static inline uint64_t quick_clock_now_ns(struct quick_clock *clock)
{
	if (unlikely(clock_lacks_tsc))
		return clock_now_ns();
	uint64_t ticks = __builtin_ia32_rdtsc() - clock->tsc;
	if (ticks > QUICK_RATE_TICKS / 16 || !clock->ns_per_tick)
		return quick_clock_set(clock);
	return clock->time_ns + (ticks * clock->ns_per_tick >> QUICK_RATE_SHIFT);
}
