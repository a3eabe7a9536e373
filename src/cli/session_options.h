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

#define SESSION_LETTERS INPUT_LETTERS

// clang-format off
#define RANKING_OPTIONS \
	{ "by", required_argument, NULL, OPTION_BY }, \
	{ "sort", required_argument, NULL, OPTION_SORT }

#define SESSION_OPTIONS \
	INPUT_OPTIONS, \
	RANKING_OPTIONS, \
	{ "tid", required_argument, NULL, OPTION_TID }, \
	{ "pid", required_argument, NULL, OPTION_PID }, \
	{ "time", required_argument, NULL, OPTION_TIME }, \
	{ "module", required_argument, NULL, OPTION_MODULE }, \
	{ "symbol", required_argument, NULL, OPTION_SYMBOL }, \
	{ "watch", required_argument, NULL, OPTION_WATCH }, \
	{ "json", no_argument, NULL, OPTION_JSON }, \
	{ "limit", required_argument, NULL, OPTION_LIMIT }
// clang-format on

#define RANKING_HELP                                                                             \
	"      --by MEASURE       cpu (the default, given samples enough), wall (CPU time and\n" \
	"                         waiting) or instructions\n"                                    \
	"      --sort KEY         The order: self, total, calls or name\n"

#define SESSION_HELP                                                                            \
	RANKING_HELP                                                                            \
	"      --watch W          Count hits and callers of SYMBOL, SYMBOL+0x1c, FILE.c:42,\n"  \
	"                         MODULE:0xOFFSET or 0xADDRESS; may be repeated\n"              \
	"      --symbol NAME      Only this function, with its callers and callees\n"           \
	"      --module NAME      Only the functions of this module\n"                          \
	"      --tid N[,N]...     Only these threads\n"                                         \
	"      --pid N[,N]...     Only these processes\n"                                       \
	"      --time FROM,TO     Only between these seconds; +FROM,+TO count from the start\n" \
	"      --limit N          Rows of plain text; 0 for all\n"                              \
	"      --json             Every row, as JSON\n"                                         \
	"\n" INPUT_HELP

/** Takes one of SESSION_OPTIONS. */
int session_take_option(struct session *session, int option, const char *value,
			struct ptsight_error *error);

/** Returns a session with the defaults, which shows its warnings and its progress on stderr. */
struct session command_session(void);
