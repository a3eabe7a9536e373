// The merged tracepoint events of a trace, and what the user must be told about them.
#pragma once

#include "event/filter.h"
#include "session/session.h"

struct event_input {
	struct session session; // has the options; it is opened only if the flow is wanted too
	struct event_filter filter;

	struct modules modules;
	struct source source;
	struct event_merge merge;
};

/** Opens the input of @options for its events alone. Its @merge stays empty unless it is ptsight's.
 */
int event_merge_open_input(struct input_options *options, struct modules *modules,
			   struct source *source, struct event_merge *merge,
			   struct ptsight_error *error);

/** Opens the trace and prepares the filter. It fails if the trace knows no tracepoints. */
int event_input_open(struct event_input *input, struct ptsight_error *error);

/** The same, but a trace of flow alone will do, unless the filter has something to choose. */
int event_input_open_any(struct event_input *input, struct ptsight_error *error);

/** Lets the session read the flow apart from the events, even if the trace came through a pipe. */
void event_input_share_with_session(struct event_input *input);

/** Returns where the events' times come from, such as "simulated". */
const char *event_time_source(const struct event_input *input);

/** Warns of what the events lack, and why; @with_flow, only what session_warn() does not. */
void event_input_warn(const struct event_input *input, bool with_flow);

void auto_event_input(struct event_input *input);
