// What a trace tells of its run, apart from the flow. A result keeps a copy.
#pragma once

#include "flow/listener.h"
#include "perfdata/completeness.h"

struct trace_facts {
	char *backend; // NULL for raw PT
	char *command; // or NULL
	struct conditions conditions;
	uint64_t trace_bytes;
	uint64_t skipped_bytes; // of those, what a live view has dropped to keep up
	uint64_t samples;
	uint64_t first_time_ns, last_time_ns; // if it has time
	bool has_time, has_cycles, has_fine_time, has_events;
	const char *loss_reason; // of the latest GAP_LOST, or NULL; it outlasts the trace
};

static inline bool facts_are_of_software(const struct trace_facts *facts)
{
	return facts->backend && strcmp(facts->backend, "soft") == 0;
}

/** Returns how many nanoseconds @ticks of the TSC are. */
static inline uint64_t clock_ticks_ns(const struct tsc_clock *clock, uint64_t ticks)
{
	return (uint64_t)((unsigned __int128)ticks * clock->multiplier >> clock->shift);
}
