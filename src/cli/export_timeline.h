// The part of ptsight export for a timeline, which is written while the trace is decoded.
#pragma once

#include "render/export/export.h"
#include "session/event_input.h"

#define DEFAULT_MAX_SLICES 1000000

/** Reads a time with its unit, or a number of instructions. */
int parse_min_duration(const char *text, struct timeline_options *options,
		       struct ptsight_error *error);

int export_timeline(const struct exporter *exporter, struct event_input *input,
		    struct timeline_options options, const char *path, struct ptsight_error *error);
