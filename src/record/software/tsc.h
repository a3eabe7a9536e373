// Turning the counter that timed code reads into nanoseconds of CLOCK_MONOTONIC.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TSC_RATE_SHIFT 32

struct tsc_reading {
	uint64_t tsc, time_ns;
};

/** All zeros is CLOCK_MONOTONIC. */
struct trace_clock {
	uint64_t (*now_ns)(const void *context);
	const void *context;
};

struct tsc_reading tsc_read_both(struct trace_clock clock);

/** A line through two readings. What was logged lies between them, so nothing is calibrated. */
struct tsc_scale {
	struct tsc_reading first, latest;
	int64_t ns_per_tick; // shifted by TSC_RATE_SHIFT
};

/** Reads both clocks, as the first reading of a scale of zeros, or else as its latest. */
void tsc_scale_update(struct tsc_scale *scale);

static inline uint64_t tsc_scale_ns(const struct tsc_scale *scale, uint64_t tsc)
{
	__int128 ticks = (int64_t)(tsc - scale->latest.tsc);
	return scale->latest.time_ns + (uint64_t)(ticks * scale->ns_per_tick >> TSC_RATE_SHIFT);
}

/** Returns what translated code takes to log the time and a branch, in picoseconds. */
uint64_t tsc_measure_cost_ps(void);

/** What the kernel keeps time by. */
enum clock_source {
	CLOCK_SOURCE_TSC,
	CLOCK_SOURCE_UNSURE, // as a rule the TSC, scaled by a hypervisor
	CLOCK_SOURCE_OTHER,  // as it does if the CPUs' counters differ
};

enum clock_source tsc_find_clock_source(void);
