// The two series of events that a public trace merges by time.
#pragma once

#include <ptsight/trace.h>

#include "api/reading.h"
#include "event/merge.h"

#define FLOW_KINDS \
	(PTSIGHT_KIND_CALL | PTSIGHT_KIND_RETURN | PTSIGHT_KIND_JUMP | PTSIGHT_KIND_DIVERSION)

_Static_assert(NO_THREAD == PTSIGHT_NO_ID && NO_CPU == PTSIGHT_NO_ID, "ids go out as they are");

/** Returns an event of which nothing is known but its kind. */
static inline struct ptsight_event blank_event(enum ptsight_kind kind)
{
	return (struct ptsight_event){ kind,
				       .pid = PTSIGHT_NO_ID,
				       .tid = PTSIGHT_NO_ID,
				       .cpu = PTSIGHT_NO_ID,
				       .time_ns = PTSIGHT_UNKNOWN,
				       .instructions = PTSIGHT_UNKNOWN,
				       .from.vaddr = PTSIGHT_UNKNOWN,
				       .to.vaddr = PTSIGHT_UNKNOWN };
}

// flow_events.c

#define PLACE_CACHE_ENTRIES 4096

struct cached_place {
	uint64_t naming;
	struct ptsight_place place;
};

/** Branches, and the gaps between them. All zeros has none. */
struct flow_events {
	struct reading *reading;
	unsigned kinds;
	struct step_sink sink;
	bool has_more;		      // to decode
	uint64_t time_ns;	      // never goes back
	struct ptsight_error failure; // to report after the last event
	VECTOR(struct ptsight_event) queue;
	size_t next;
	struct cached_place places[PLACE_CACHE_ENTRIES];
};

/** Opens the session of @reading, which must outlast @flow. */
int flow_events_open(struct flow_events *flow, struct reading *reading, unsigned kinds,
		     struct ptsight_error *error);

/** Stores the next event, or NULL at the end. To pass it, add one to `next`. */
int flow_events_peek(struct flow_events *flow, const struct ptsight_event **event,
		     struct ptsight_error *error);

// point_events.c

/** Tracepoints, and the gaps where some are lost. All zeros has none. */
struct point_events {
	const struct reading *reading;
	struct modules modules;
	struct source source;
	struct event_merge merge;
	struct merged_event next;
	bool has_more, has_next;
	bool has_met_thread;
	unsigned omissions;  // the set of those that have no time, and are still to come as gaps
	struct arena memory; // for the events of one read
};

/** Afterwards, `has_more` tells whether the trace knows any tracepoints. Always close it. */
int point_events_open(struct point_events *points, struct reading *reading,
		      struct ptsight_error *error);

/** Stores the time of the next event, which may be unknown. Returns 1, or 0 at the end. */
int point_events_peek(struct point_events *points, uint64_t *time_ns, struct ptsight_error *error);

/** Stores that event, and passes it. */
int point_events_take(struct point_events *points, struct ptsight_event *event,
		      struct ptsight_error *error);

void point_events_close(struct point_events *points);
