// What the commands that read a trace share: the options of a session, and its warnings.
#pragma once

#include "cli/input_options.h"
#include "session/session.h"

// These are of a struct session. The first is --by, and the second has that and --sort.
extern const struct option_row measure_rows[], ranking_rows[], session_rows[];
extern const struct option_row selection_rows[]; // --comm, --pid and --tid

#define NATIVE_HELP "After --name-jit: the runtime's code apart from the script's"
#define FULL_NAMES_HELP "With return types, template arguments and parameters"
#define SORT_HELP "The order: self, total, calls or name"

option_taker take_window, take_order; // for a struct time_window, and a struct ranking

/** Returns a session with the defaults, which shows its warnings and its progress on stderr. */
struct session command_session(void);
