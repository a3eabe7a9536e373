// The packets that set the clock.
#include "packet/timing.h"

#define TMA_CRYSTAL_BITS 16
#define MTC_BITS 8
#define MAX_OWED_READINGS 4

// An estimate may run this far ahead of the next TSC. More means that the clock really went back.
#define MAX_SLIP_TICKS (1u << 20)

static void set_base(struct timing *timing, uint64_t tsc)
{
	if (!timing_is_fine(timing))
		timing->tsc = MAX(timing->tsc, tsc);
	timing_advance(timing, tsc);
	timing->base_tsc = tsc;
	timing->base_cycles = timing->spent[SPENT_CYCLES];
	timing->may_calibrate = false;
}

/**
 * Moves the clock on by what the recorder has taken of the time up to @tsc, in nanoseconds. It
 * leaves one, as nothing takes no time.
 */
static void skip_recorder(struct timing *timing, uint64_t tsc)
{
	uint64_t due_ps = timing->discount_ps + timing->clock_cost_ps;
	uint64_t skipped_ns =
		MIN(due_ps / PS_PER_NS, tsc > timing->tsc ? tsc - timing->tsc - 1 : 0);
	timing->tsc += skipped_ns;
	// The counter moves in steps, so a short interval borrows from the next few.
	timing->discount_ps =
		MIN(due_ps - skipped_ns * PS_PER_NS, MAX_OWED_READINGS * timing->clock_cost_ps);
}

void timing_take_tsc(struct timing *timing, uint64_t tsc)
{
	if (!timing->has_tsc || tsc + MAX_SLIP_TICKS < timing->tsc)
		timing->tsc = tsc;
	if (timing->is_wall)
		skip_recorder(timing, tsc);
	timing->has_tsc = true;
	timing->cyc_marks &= ~1u;
	timing->packet_tsc = tsc;
	timing->crystal_bits = 0;
	set_base(timing, tsc);
}

static void set_crystal(struct timing *timing, uint32_t crystal, unsigned bits, uint64_t tsc)
{
	timing->crystal = crystal;
	timing->crystal_bits = (uint8_t)bits;
	timing->crystal_tsc = tsc;
	timing->crystal_ticks = 0;
}

static unsigned mtc_shift(const struct trace_config *config)
{
	return (config->control & CONTROL_MTC_PERIOD) >> MTC_PERIOD_SHIFT;
}

static bool knows_crystal(const struct trace_config *config)
{
	return config->control & CONTROL_MTC && config->tsc_per_crystal_numerator &&
	       config->tsc_per_crystal_denominator;
}

static uint64_t crystal_in_ticks(const struct trace_config *config, uint64_t crystal)
{
	return crystal * config->tsc_per_crystal_numerator / config->tsc_per_crystal_denominator;
}

void timing_take_tma(struct timing *timing, uint64_t payload)
{
	const struct trace_config *config = &timing->config;
	if (!timing->has_tsc || !knows_crystal(config))
		return;
	// Counting starts from the moment at which the last MTC was due.
	uint16_t crystal = (uint16_t)payload, beyond = crystal & ((1u << mtc_shift(config)) - 1);
	uint64_t ticks = (payload >> 24 & 0x1ff) + crystal_in_ticks(config, beyond);
	set_crystal(timing, crystal - beyond, TMA_CRYSTAL_BITS, timing->packet_tsc - ticks);
}

void timing_take_mtc(struct timing *timing, unsigned payload)
{
	const struct trace_config *config = &timing->config;
	unsigned shift = mtc_shift(config);
	timing->cyc_marks &= ~1u;
	if (!knows_crystal(config))
		return;
	if (!timing->crystal_bits) {
		set_crystal(timing, payload << shift, shift + MTC_BITS, timing->tsc);
		return;
	}

	// The clock has moved on, so the same reading again is a whole turn.
	uint32_t turn = 1u << MIN(timing->crystal_bits, shift + MTC_BITS);
	timing->crystal_ticks += (((payload << shift) - timing->crystal - 1) & (turn - 1)) + 1;
	timing->crystal = payload << shift;
	timing->crystal_bits = (uint8_t)(shift + MTC_BITS);
	uint64_t tsc = timing->crystal_tsc + crystal_in_ticks(config, timing->crystal_ticks);

	uint64_t cycles = timing->spent[SPENT_CYCLES] - timing->base_cycles;
	if (timing->may_calibrate && cycles && !(timing->core_ratio && config->nonturbo_ratio))
		timing->ticks_per_cycle = ((tsc - timing->base_tsc) << RATE_SHIFT) / cycles;
	timing->has_fine_time = true;
	set_base(timing, tsc);
	timing->may_calibrate = true;
}

void timing_take_cbr(struct timing *timing, unsigned ratio)
{
	if (!ratio || ratio == timing->core_ratio)
		return;
	if (timing->config.nonturbo_ratio)
		timing->ticks_per_cycle =
			((uint64_t)timing->config.nonturbo_ratio << RATE_SHIFT) / ratio;
	else if (timing->core_ratio)
		timing->ticks_per_cycle = timing->ticks_per_cycle * timing->core_ratio / ratio;
	timing->core_ratio = ratio;
	set_base(timing, timing->tsc);
}

void timing_take_doubt(struct timing *timing, bool many)
{
	timing->may_calibrate = false;
	if (many)
		timing->crystal_bits = 0;
}
