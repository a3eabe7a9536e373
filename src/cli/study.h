// What the commands that read a trace share: input options and filters, the trace with its profile,
// and what the user must be told about it.
#pragma once

#include "analysis/summary.h"
#include "cli/input_options.h"

enum study_option {
	OPTION_TID = 0x200,
	OPTION_PID,
	OPTION_TIME,
	OPTION_MODULE,
	OPTION_SYMBOL,
	OPTION_WATCH,
	OPTION_JSON,
	OPTION_LIMIT,
};

#define STUDY_LETTERS INPUT_LETTERS

// clang-format off
#define STUDY_OPTIONS \
	INPUT_OPTIONS, \
	{ "tid", required_argument, NULL, OPTION_TID }, \
	{ "pid", required_argument, NULL, OPTION_PID }, \
	{ "time", required_argument, NULL, OPTION_TIME }, \
	{ "module", required_argument, NULL, OPTION_MODULE }, \
	{ "symbol", required_argument, NULL, OPTION_SYMBOL }, \
	{ "watch", required_argument, NULL, OPTION_WATCH }, \
	{ "json", no_argument, NULL, OPTION_JSON }, \
	{ "limit", required_argument, NULL, OPTION_LIMIT }
// clang-format on

#define STUDY_HELP                                                                              \
	"      --watch W          Count hits and callers of SYMBOL, SYMBOL+0x1c, FILE.c:42,\n"  \
	"                         MODULE:0xOFFSET or 0xADDRESS; may be repeated\n"              \
	"      --symbol NAME      Only this function, with its callers and callees\n"           \
	"      --module NAME      Only the functions of this module\n"                          \
	"      --tid N[,N]...     Only these threads; --pid for whole processes\n"              \
	"      --time FROM,TO     Only between these seconds; +FROM,+TO count from the start\n" \
	"      --limit N          Rows of plain text; 0 for all\n"                              \
	"      --json             Every row, as JSON\n"                                         \
	"\n" INPUT_HELP

struct names {
	VECTOR(const char *) all;
};

struct study {
	// From the options.
	struct input_options input;
	bool json;
	uint64_t limit;
	struct selection selection;
	struct time_window window;
	bool merges;		    // the threads are decoded in the order of time
	bool shares_work;	    // see sharing.h
	bool wants_branch_costs;    // mispredicts and cycles, if the input may have any
	bool wants_simulated_costs; // the same, only of a simulator's short traces
	struct names modules, symbols;
	struct watches watches; // until the profile takes them over
	struct profile_options profile_options;

	struct trace *trace;
	struct profile *profile;
	struct source source;
	bool is_before_window;
};

#define STUDY_DEFAULTS                                                         \
	((struct study){ .limit = 16,                                          \
			 .profile_options.max_contexts = DEFAULT_MAX_CONTEXTS, \
			 .source = SOURCE_CLOSED })

/** Takes one of STUDY_OPTIONS. */
int study_take_option(struct study *study, int option, const char *value,
		      struct ptsight_error *error);

/** Makes the trace and its profile, and opens the input if one is set. */
int study_open(struct study *study, struct ptsight_error *error);

/** Decodes the next piece of the input. Returns 1, or 0 at its end. */
int study_read(struct study *study, struct ptsight_error *error);

/** Decodes all of the input, and summarises it. Always call summary_fini(). */
int study_read_all(struct study *study, struct summary *summary, struct ptsight_error *error);

/** Tells whether the function passes --symbol and --module. */
bool study_shows(const struct study *study, uint32_t function);

/** Fails if a rebuilt file was needed, or a watch or filter means nothing in the whole trace. */
int study_check(const struct study *study, const struct summary *summary,
		struct ptsight_error *error);

/** Says on stderr what is missing from the figures, and why. */
void study_warn(const struct study *study, const struct summary *summary);

/** Forgets the trace, so that study_open() can start anew. */
void study_close(struct study *study);

void auto_study(struct study *study);
