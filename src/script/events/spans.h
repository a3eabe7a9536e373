// Pairing each begin with its thread's next end, and how long those spans took.
#pragma once

#include "event/filter.h"
#include "stack/durations.h"

/** What the events of one definition do. */
struct span_role {
	uint32_t span; // an index of `rows`
	bool begins, ends;
	bool is_whole; // a system call, which has its own duration
};

struct span_row {
	const char *name; // or NULL if no chosen event begins or ends it
	uint64_t without_end, without_begin;
	uint64_t across_losses; // which are not timed, as their own end may be among the lost
};

/** All zeros may be freed. */
struct spans {
	// Optional: patterns of events that make the one span, instead of the begins and ends.
	const char *begin_pattern, *end_pattern;

	VECTOR(struct span_row) rows;
	struct call_times_list times; // by row, in the unit below
	uint32_t units_per_ns;

	VECTOR(struct span_role) roles; // by definition
	VECTOR(struct open_span) open;	// a pool, whose first is not used
	uint32_t first_free;
	struct map innermost; // from a thread and a row to an index of `open`
	struct map losses;    // from a thread, or NO_THREAD, to the number of its latest
	uint64_t loss_count;
	struct durations durations;
};

/** Reads all events. The names and fields that @filter wants are those of the begin. */
int spans_measure(struct spans *spans, const struct event_filter *filter, struct event_merge *merge,
		  struct ptsight_error *error);

void spans_fini(struct spans *spans);
