// The figures of a profile at one moment, for reports and the live view. Making one changes nothing
// in the profile, so the last of many is the same as the only one.
#pragma once

#include "analysis/profile.h"

struct row {
	uint32_t function;
	uint64_t calls, self, total;
};

/** Calls from one function to another; or for a watch, hits under one caller. */
struct edge {
	uint32_t caller, callee;
	uint64_t count;
};

struct edges {
	VECTOR(struct edge) all; // the largest first
};

struct watch_summary {
	const struct watch *watch;
	uint64_t hits;
	struct edges callers;
};

struct thread_summary {
	const struct trace_thread *thread;
	uint64_t instructions, calls;
};

struct process_summary {
	const struct trace_thread *first; // gives the pid and the name
	uint64_t instructions, calls, threads;
};

struct summary {
	const struct modules *modules;
	uint64_t instructions, calls;
	double seconds; // negative if the trace has no clock
	uint64_t trace_bytes;
	uint64_t gaps[GAP_KINDS];
	uint64_t gap_count;
	uint64_t spins;

	VECTOR(struct row) rows; // of the functions that ran or were called, by self
	struct edges edges;
	VECTOR(struct watch_summary) watches;
	VECTOR(struct thread_summary) threads;	  // in the order of their start
	VECTOR(struct process_summary) processes; // likewise
};

/** Summarises the threads of @selection, which may be NULL. Always call summary_fini(). */
int summary_make(struct summary *summary, const struct profile *profile,
		 const struct selection *selection, struct ptsight_error *error);

/** Makes the figures of the time between two summaries of one selection. */
int summary_between(struct summary *summary, const struct summary *earlier,
		    const struct summary *later, struct ptsight_error *error);

void summary_fini(struct summary *summary);

static inline void auto_summary(struct summary *summary)
{
	summary_fini(summary);
}
