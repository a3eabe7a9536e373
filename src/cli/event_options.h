// The options of the commands that read tracepoint events.
#pragma once

#include "cli/session_options.h"
#include "session/event_input.h"

enum event_option {
	OPTION_EXCLUDE = 0x280,
	OPTION_WHERE,
};

extern const struct option_row event_rows[];

#define EVENT_INPUT_DEFAULTS ((struct event_input){ command_session(), .source = SOURCE_CLOSED })

/** Takes one of `event_rows`, or of `session_rows`. */
int event_input_take_option(struct event_input *input, int option, const char *value,
			    struct ptsight_error *error);
