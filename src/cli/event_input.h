// What the commands that read tracepoint events share: their options, the merged events, and what
// the user must be told about them.
#pragma once

#include "analysis/event_filter.h"
#include "cli/session_options.h"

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

struct event_input {
	struct session session; // has the options; it is opened only if the flow is wanted too
	struct event_filter filter;

	struct modules modules;
	struct source source;
	struct event_merge merge;
};

#define EVENT_INPUT_DEFAULTS ((struct event_input){ SESSION_DEFAULTS, .source = SOURCE_CLOSED })

/** Takes one of EVENT_OPTIONS, or of SESSION_OPTIONS. */
int event_input_take_option(struct event_input *input, int option, const char *value,
			    struct ptsight_error *error);

/** Opens the trace and prepares the filter. It fails if the trace knows no tracepoints. */
int event_input_open(struct event_input *input, struct ptsight_error *error);

/** The same, but a trace of flow alone will do, unless the filter has something to choose. */
int event_input_open_any(struct event_input *input, struct ptsight_error *error);

/** Lets the session read the flow apart from the events, even if the trace came through a pipe. */
void event_input_share_with_session(struct event_input *input);

/** Returns where the events' times come from, such as "simulated". */
const char *event_time_source(const struct event_input *input);

/** Says on stderr what the events lack, and why; @with_flow, only what session_warn() does not. */
void event_input_warn(const struct event_input *input, bool with_flow);

void auto_event_input(struct event_input *input);
