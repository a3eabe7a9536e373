// What the commands that read a trace share: the options of a session, and its warnings.
#pragma once

#include "cli/input_options.h"
#include "session/session.h"

enum session_option {
	OPTION_TID = 0x200,
	OPTION_PID,
	OPTION_TIME,
	OPTION_MODULE,
	OPTION_SYMBOL,
	OPTION_WATCH,
	OPTION_JSON,
	OPTION_LIMIT,
	OPTION_BY,
	OPTION_SORT,
};

extern const struct option_row ranking_rows[];

extern const struct option_row session_rows[];

/** Takes one of `session_rows`. */
int session_take_option(struct session *session, int option, const char *value,
			struct ptsight_error *error);

/** Returns a session with the defaults, which shows its warnings and its progress on stderr. */
struct session command_session(void);
