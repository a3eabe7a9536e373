// Time and cycles from TSC, TMA, MTC, CYC and CBR packets. Intel SDM volume 3, "Intel Processor
// Trace", section 8.3.
//
// A TSC gives the time outright. A TMA ties that to the crystal clock, which each MTC then reads.
// Between those, CYCs count the core's cycles, at a rate that a CBR gives or that two MTCs show.
#pragma once

#include "base/macros.h"
#include "packet/config.h"

#define RATE_SHIFT 16

/** Cycles and ticks of the TSC, as a pair that adds and subtracts. */
typedef uint64_t spent_t __attribute__((vector_size(16), aligned(8)));

enum {
	SPENT_CYCLES,
	SPENT_TICKS
};

/** Zeros, with a config, are the state before the first packet. */
struct timing {
	struct trace_config config;

	spent_t spent; // so far; neither ever goes back, and ticks count only while time is fine
	uint64_t tsc;  // the best estimate, in a TSC packet's 56 bits; 0 before the first one

	uint64_t base_tsc,
		base_cycles;	  // at the last packet that gave the time, or changed the rate
	uint64_t ticks_per_cycle; // shifted by RATE_SHIFT; 0 if unknown
	uint32_t core_ratio;	  // of the last CBR

	uint64_t packet_tsc;  // of the last TSC
	uint64_t crystal_tsc; // when the crystal clock was at `crystal`, less `crystal_ticks`
	uint64_t crystal_ticks;
	uint32_t crystal;
	uint8_t crystal_bits; // how many of its low bits are known
	bool may_calibrate;   // the base is an MTC's, and no cycles can have been lost since

	uint32_t cyc_marks; // twice the number of CYCs, plus one until another kind of news
	bool has_tsc, has_cycles;
	bool has_fine_time; // something keeps the time between TSCs
	bool is_wall;	    // see HINT_WALL_TIME

	// The recorder's cost, which is left out of `spent`. See HINT_CLOCK_COST.
	uint64_t clock_cost_ps, discount_ps;
};

static inline bool timing_is_fine(const struct timing *timing)
{
	return timing->has_fine_time || (timing->has_cycles && timing->ticks_per_cycle);
}

static inline void timing_advance(struct timing *timing, uint64_t tsc)
{
	if (tsc > timing->tsc) {
		timing->spent[SPENT_TICKS] += tsc - timing->tsc;
		timing->tsc = tsc;
	}
}

/** Returns what the TSC should read once @cycles have been spent in all. */
static inline uint64_t timing_estimate(const struct timing *timing, uint64_t cycles)
{
	return timing->base_tsc +
	       ((cycles - timing->base_cycles) * timing->ticks_per_cycle >> RATE_SHIFT);
}

static inline void timing_take_cyc(struct timing *timing, uint64_t cycles)
{
	timing->has_cycles = true;
	timing->cyc_marks = (timing->cyc_marks + 2) | 1;
	timing->spent[SPENT_CYCLES] += cycles;
	timing_advance(timing, timing_estimate(timing, timing->spent[SPENT_CYCLES]));
}

void timing_take_tsc(struct timing *timing, uint64_t tsc);
void timing_take_tma(struct timing *timing, uint64_t payload);
void timing_take_mtc(struct timing *timing, unsigned payload);
void timing_take_cbr(struct timing *timing, unsigned ratio);

/** Notes that timing packets may be missing here; with @many, enough for an MTC to wrap. */
void timing_take_doubt(struct timing *timing, bool many);
