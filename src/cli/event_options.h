// The options of the commands that read tracepoint events.
#pragma once

#include "cli/session_options.h"
#include "session/event_input.h"

extern const struct option_row event_rows[]; // of a struct event_input

#define EVENT_INPUT_DEFAULTS ((struct event_input){ command_session(), .source = SOURCE_CLOSED })
