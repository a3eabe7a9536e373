// What the two faces of top share: the full-screen view, and the stream of snapshots.
#pragma once

#include "cli/run.h"
#include "cli/session_options.h"
#include "render/report/print.h"
#include "script/events/latest.h"

struct top {
	struct session session;
	struct run run;
	bool is_live;		     // it runs a program; otherwise it reads session.input
	struct latest_events events; // of a program
	uint64_t interval_ns;
	const char *output; // of the snapshots, or NULL
	bool is_behind;	    // packets wait to be decoded
	bool finished;	    // no more trace will come
	bool failed;
	struct ptsight_error error; // if it failed
};

/** Starts the program, if there is one. Returns 0, or the status to exit with. */
int top_start(struct top *top);

/** Decodes for a moment, at most about @timeout_ms if nothing is waiting. */
void top_step(struct top *top, unsigned timeout_ms);

/** Summarises @selection into @summary, which it first clears. Returns false if that failed. */
bool top_summarise(struct top *top, const struct selection *selection, struct summary *summary);

/** Prints one snapshot, as text or JSON. */
void top_print(FILE *out, struct top *top, const struct summary *summary);

/** Says what there is to say at the end, and returns the status to exit with. */
int top_finish(struct top *top, const struct summary *summary);

/** Prints snapshots to the file @name, or for NULL to stdout. Returns the status to exit with. */
int top_as_stream(struct top *top, const char *name);

/** Runs the full-screen view, with keys from @keyboard, and returns the status to exit with. */
int top_on_screen(struct top *top, FILE *keyboard);
