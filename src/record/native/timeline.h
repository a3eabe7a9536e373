// From the TSC to a trace's clock, by straight lines between readings of both. A count always gives
// the same time, whenever it is asked for, so the order of events in different rings survives.
#pragma once

#include "base/macros.h"
#include "base/vector.h"
#include "record/software/tsc.h"

struct knot {
	uint64_t tsc, time_ns;
	uint64_t ns_per_tick; // up to the next knot, shifted by TSC_RATE_SHIFT
};

struct timeline {
	struct trace_clock clock;
	VECTOR(struct knot) knots;
	size_t recent; // the one that was last used
};

static inline uint64_t timeline_now_ns(const struct timeline *timeline)
{
	return tsc_read_both(timeline->clock).time_ns;
}

/** Makes the timeline reach the present; false without memory. */
bool timeline_extend(struct timeline *timeline);

const struct knot *timeline_find(struct timeline *timeline, uint64_t tsc);

/** A count outside the timeline gets the time of its nearer end. */
static inline uint64_t timeline_ns(struct timeline *timeline, uint64_t tsc)
{
	const struct knot *knot = &timeline->knots.items[timeline->recent];
	if (unlikely(tsc < knot->tsc || !knot->ns_per_tick || tsc >= knot[1].tsc))
		knot = timeline_find(timeline, tsc);
	return knot->time_ns +
	       (uint64_t)((unsigned __int128)(tsc - MIN(tsc, knot->tsc)) * knot->ns_per_tick >>
			  TSC_RATE_SHIFT);
}
