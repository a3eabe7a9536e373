// The options of the commands that read tracepoint events.
#pragma once

#include "cli/session_options.h"
#include "session/event_input.h"

enum event_option {
	OPTION_EXCLUDE = 0x280,
	OPTION_WHERE,
};

#define EVENT_LETTERS "e:C:" INPUT_LETTERS

// clang-format off
#define EVENT_OPTIONS \
	INPUT_OPTIONS, \
	{ "event", required_argument, NULL, 'e' }, \
	{ "exclude", required_argument, NULL, OPTION_EXCLUDE }, \
	{ "where", required_argument, NULL, OPTION_WHERE }, \
	{ "cpus", required_argument, NULL, 'C' }, \
	{ "tid", required_argument, NULL, OPTION_TID }, \
	{ "pid", required_argument, NULL, OPTION_PID }, \
	{ "time", required_argument, NULL, OPTION_TIME }

#define EVENT_HELP \
	"Filters:\n" \
	"  -e, --event NAME[,NAME]...\n" \
	"                         Only these events; * ? and [] as in the shell\n" \
	"      --exclude NAME[,NAME]...\n" \
	"                         Not these\n" \
	"      --where 'FIELD OP VALUE'\n" \
	"                         Only if this holds; may be repeated. OP is == != < <= > >=,\n" \
	"                         ~ for a pattern or & for bits. A point has arg0 to arg3\n" \
	"      --tid N[,N]...     Only these threads\n" \
	"      --pid N[,N]...     Only these processes\n" \
	"  -C, --cpus LIST        Only these CPUs, such as 0,2-3\n" \
	"      --time FROM,TO     Only between these seconds; +FROM,+TO from the first event\n" \
	"\n" INPUT_HELP
// clang-format on

#define EVENT_INPUT_DEFAULTS ((struct event_input){ command_session(), .source = SOURCE_CLOSED })

/** Takes one of EVENT_OPTIONS, or of SESSION_OPTIONS. */
int event_input_take_option(struct event_input *input, int option, const char *value,
			    struct ptsight_error *error);
