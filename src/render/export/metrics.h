// The figures that an export gives for each function, context or instruction.
#pragma once

#include "result/summary.h"

enum metric {
	METRIC_INSTRUCTIONS,
	METRIC_CYCLES,
	METRIC_CPU_NS,
	METRIC_WAIT_NS,
	METRICS,
};

#define CPU_TIME_CAVEAT "CPU time is sampled, and is without the recorder's cost"

static inline bool summary_has_metric(const struct summary *summary, enum metric metric)
{
	bool has_time = summary_has_notable_time(summary);
	const bool has[METRICS] = { true, summary->facts.has_cycles,
				    has_time && summary->has_cpu_time,
				    has_time && summary->has_waits };
	return has[metric];
}

static inline uint64_t cost_metric(const struct cost *cost, enum metric metric)
{
	const uint64_t values[METRICS] = { cost->instructions, cost->spent[SPENT_CYCLES],
					   cost->time.cpu_ns, cost->time.wait_ns };
	return values[metric];
}

static inline bool cost_has_metrics(const struct cost *cost)
{
	return cost->instructions || cost->spent[SPENT_CYCLES] || !times_are_zero(cost->time);
}
