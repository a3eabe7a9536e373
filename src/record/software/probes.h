// The recorder's side of probes: making them from DWARF, and events from what they fetch.
#pragma once

#include "event/event.h"
#include "event/payload.h"
#include "record/backend.h"
#include "record/software/payload.h"

/** All zeros is an empty one. */
struct probes {
	VECTOR(struct made_probe *) all; // by index
	struct payload_builder payload;
};

/** Adds the waypoints for @mark, of --args or of a trigger with --slower-than. */
int probes_add(struct recorder *recorder, const struct mark *mark, struct waypoint_list *waypoints,
	       struct ptsight_error *error);

/** Adds the event of a NOTE_PROBE to @batch. @event has the thread and the time. */
int probes_take_note(struct probes *probes, const struct note *note, const char *payload,
		     struct stored_event event, struct event_batch *batch,
		     struct ptsight_error *error);

void probes_fini(struct probes *probes);
