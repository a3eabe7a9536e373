// The latest events of a recording, for a view of it while it runs.
#pragma once

#include "event/merge.h"
#include "script/flow/output.h"

#define LATEST_EVENTS 1000

/** All zeros is an empty one. */
struct latest_events {
	struct catalogue catalogue;	// only its definitions
	struct map thread_names;	// by tid, while the thread lives
	uint64_t count;			// so far
	VECTOR(struct kept_event) kept; // a ring
};

/** Takes any record. Returns false without memory. */
bool latest_events_take(struct latest_events *latest, const struct record *record);

/** Puts the last @count in the order of time: a line each, or as the items of a JSON list. */
void latest_events_put(struct output *output, const struct latest_events *latest, size_t count,
		       bool json);

void latest_events_fini(struct latest_events *latest);
