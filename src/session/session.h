// A trace with its profile: the input and filters, the decoding, and the checks on what it held.
#pragma once

#include "base/progress.h"
#include "base/warning_sink.h"
#include "input/input_options.h"
#include "result/summary.h"

struct session {
	// From the options.
	struct input_options input;
	bool json;	// for whoever shows the result
	uint64_t limit; // likewise
	struct selection selection;
	struct time_window window;
	bool is_live;		    // the recorder tells the user of its own omissions
	bool merges;		    // the threads are decoded in the order of time
	bool shares_work;	    // see parallel/division.h
	bool wants_branch_costs;    // mispredicts and cycles, if the input may have any
	bool wants_simulated_costs; // the same, only of a simulator's short traces
	struct names modules, symbols;
	struct watches watches; // until the profile takes them over
	struct profile_options profile_options;
	const struct warning_sink *warnings;  // or NULL
	const struct progress_sink *progress; // likewise

	struct trace *trace;
	struct profile *profile;
	struct source source;
	bool is_before_window;
};

#define SESSION_DEFAULTS                                                         \
	((struct session){ .limit = 16,                                          \
			   .profile_options.max_contexts = DEFAULT_MAX_CONTEXTS, \
			   .source = SOURCE_CLOSED })

/** Makes the trace and its profile, and opens the input if one is set. */
int session_open(struct session *session, struct ptsight_error *error);

/** Decodes the next piece of the input. Returns 1, or 0 at its end. */
int session_read(struct session *session, struct ptsight_error *error);

/** Decodes all of the input, and summarises it. Always call summary_fini(). */
int session_read_all(struct session *session, struct summary *summary, struct ptsight_error *error);

/** Tells whether the function passes --symbol and --module. */
bool session_shows(const struct session *session, uint32_t function);

/** Fails if a rebuilt file was needed, or a watch or filter means nothing in the whole trace. */
int session_check(const struct session *session, const struct summary *summary,
		  struct ptsight_error *error);

/** Tells what is missing from the figures and why, but not what the user has chosen to leave out.
 */
void session_explain(const struct session *session, const struct summary *summary,
		     const struct warning_sink *warnings);

/** Tells that too, and any exit status but 0: for a file, whose reader has chosen nothing. */
void session_explain_fully(const struct session *session, const struct summary *summary,
			   const struct warning_sink *warnings);

/** Gives session_explain()'s lines to the session's own sink. */
void session_warn(const struct session *session, const struct summary *summary);

/**
 * These warn if @tree has met its limit, and of each module whose lines were wanted and are
 * damaged.
 */
void warn_of_contexts(const struct session *session, const struct tree *tree);
void warn_of_lines(const struct session *session);

/** Forgets the trace, so that session_open() can start anew. */
void session_close(struct session *session);

void auto_session(struct session *session);
