// A timeline for Perfetto, of the flow and the events of a trace, whichever it has.
#pragma once

#include "session/event_input.h"

struct timeline_options {
	uint64_t min_duration;
	enum axis axis;	     // that it is on, unless it is 0
	uint64_t max_slices; // it is raised to keep to this; 0 for no limit
};

struct timeline_job {
	struct event_input *input; // which is open; its session is opened as often as need be
	struct timeline_options options;
	uint64_t slice_count, event_count; // that have been written
};

/** It may stop early, and succeed, once a write has failed. */
int perfetto_write(struct timeline_job *job, FILE *out, struct ptsight_error *error);

bool perfetto_is_at(const char *path);
