// From an input to its summary: the filters, the decoding, and the checks on what it held.
#pragma once

#include "base/progress.h"
#include "input/input_options.h"
#include "profile/profile.h"
#include "render/display.h"

struct session {
	// From the options.
	struct input_options input;
	struct selection selection;
	struct time_window window;
	struct watches watches; // until the profile takes them over
	struct profile_options profile_options;
	struct display display;
	bool is_live;		    // a recorder feeds the trace
	bool may_view_scripts;	    // see result/script_view.h; the trace must have asked for names
	bool is_native;		    // the user wants no such view
	bool names_scripts;	    // the recorder that will feed the trace has --name-jit
	bool merges;		    // the threads are decoded in the order of time
	bool shares_work;	    // see parallel/division.h
	bool wants_branch_costs;    // mispredicts and cycles, if the input may have any
	bool wants_simulated_costs; // the same, only of a simulator's short traces
	const struct progress_sink *progress; // or NULL

	// From session_open() to session_close().
	struct trace *trace;
	struct profile *profile;
	struct source source;
	bool is_before_window;
	bool has_summarised;
};

#define SESSION_DEFAULTS                                                         \
	((struct session){ .display = { .limit = DEFAULT_LIMIT,                  \
					.max_stack = DEFAULT_MAX_STACK,          \
					.min_percent = -1 },                     \
			   .profile_options.max_contexts = DEFAULT_MAX_CONTEXTS, \
			   .source = SOURCE_CLOSED })

/** Makes the trace and its profile, and opens the input if one is set. */
int session_open(struct session *session, struct ptsight_error *error);

/** Tells whether the input is a saved report, which only `input.source.takes_profile` allows. */
static inline bool session_is_of_saved(const struct session *session)
{
	return session->source.kind == FROM_PROFILE;
}

/** Decodes the next piece of the input. Returns 1, or 0 at its end. */
int session_read(struct session *session, struct ptsight_error *error);

/** Summarises @selection, or for NULL the session's own, so far. Always call summary_fini(). */
int session_summarise(struct session *session, const struct selection *selection,
		      struct summary *summary, struct ptsight_error *error);

/** Decodes all of the input, and summarises it. Always call summary_fini(). */
int session_read_all(struct session *session, struct summary *summary, struct ptsight_error *error);

/** Tells the user what is missing from the figures, and why. */
static inline void session_warn(const struct session *session, const struct summary *summary)
{
	summary_explain(summary, session->display.warnings);
}

/** Forgets the trace, so that session_open() can start anew. */
void session_close(struct session *session);

void auto_session(struct session *session);

// checks.c

/** Fails if the input, which has just been opened, cannot give what the options ask for. */
int session_check_input(const struct session *session, struct ptsight_error *error);

/** Fails if a rebuilt file was needed, or a watch or filter means nothing in the whole trace. */
int session_check(const struct session *session, const struct summary *summary,
		  struct ptsight_error *error);

// window.c

/** Moves on to the next edge of --time, once all streams have reached the one at hand. */
void session_pass_time_limit(struct session *session);
