// The figures of a profile at one moment, for reports and the live view. Making one changes nothing
// in the profile, so the last of many is the same as the only one.
#pragma once

#include "analysis/profile.h"

struct row {
	uint32_t function;
	uint64_t calls, self, total;
	spent_t self_spent, total_spent;
	uint64_t branches; // in samples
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
	spent_t spent;
	uint64_t branches; // in samples
};

struct process_summary {
	const struct trace_thread *first; // gives the pid and the name
	uint64_t instructions, calls, threads, weight;
};

/** What overhead is a share of. */
enum weight {
	WEIGHT_INSTRUCTIONS,
	WEIGHT_CYCLES,
	WEIGHT_BRANCHES, // in samples that have no cycles, and not all of whose code is there
};

struct summary {
	const struct trace *trace;
	const struct modules *modules;
	enum weight weight;
	uint64_t instructions, calls;
	spent_t spent;
	uint64_t samples, branches;
	double seconds; // negative if the trace has no clock
	uint64_t trace_bytes;
	uint64_t gaps[GAP_KINDS];
	uint64_t gap_count;
	uint64_t spins;

	VECTOR(struct row) rows; // of the functions that ran or were called, by weight
	struct edges edges;
	struct call_times_list call_times; // if the profile times calls
	VECTOR(struct watch_summary) watches;
	VECTOR(struct thread_summary) threads;	  // in the order of their start
	VECTOR(struct process_summary) processes; // likewise
};

static inline bool summary_is_sampled(const struct summary *summary)
{
	return !summary->trace->setup.has_pt;
}

/** Samples tell how many instructions ran only where the code is at hand. */
static inline bool knows_instructions(const struct summary *summary, uint64_t count)
{
	return !summary_is_sampled(summary) || count;
}

/** They tell calls only where the functions' starts are known. */
static inline bool row_knows_calls(const struct summary *summary, const struct row *row)
{
	return !summary_is_sampled(summary) ||
	       function_start_is_known(&summary->modules->functions.items[row->function]);
}

static inline bool summary_knows_calls(const struct summary *summary)
{
	vector_each(row, &summary->rows)
		if (row_knows_calls(summary, row))
			return true;
	return !summary_is_sampled(summary);
}

static inline bool row_has_ipc(const struct row *row)
{
	return row->self && row->self_spent[SPENT_CYCLES];
}

static inline double row_ipc(const struct row *row)
{
	return row_has_ipc(row) ? (double)row->self / (double)row->self_spent[SPENT_CYCLES] : 0;
}

static inline uint64_t summary_weight(const struct summary *summary)
{
	return summary->weight == WEIGHT_CYCLES	    ? summary->spent[SPENT_CYCLES]
	       : summary->weight == WEIGHT_BRANCHES ? summary->branches
						    : summary->instructions;
}

static inline uint64_t row_weight(const struct summary *summary, const struct row *row)
{
	return summary->weight == WEIGHT_CYCLES	    ? row->self_spent[SPENT_CYCLES]
	       : summary->weight == WEIGHT_BRANCHES ? row->branches
						    : row->self;
}

static inline uint64_t thread_weight(const struct summary *summary,
				     const struct thread_summary *thread)
{
	return summary->weight == WEIGHT_CYCLES	    ? thread->spent[SPENT_CYCLES]
	       : summary->weight == WEIGHT_BRANCHES ? thread->branches
						    : thread->instructions;
}

static inline uint64_t row_total_weight(const struct summary *summary, const struct row *row)
{
	return summary->weight == WEIGHT_CYCLES ? row->total_spent[SPENT_CYCLES] : row->total;
}

static inline double percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

static inline double overhead(const struct summary *summary, const struct row *row)
{
	return percent(row_weight(summary, row), summary_weight(summary));
}

/** Tells whether more may have run than the counts say. */
static inline bool summary_has_lower_bounds(const struct summary *summary)
{
	return summary->gap_count || summary->spins || summary_is_sampled(summary);
}

/** Returns what overhead is a share of, such as "cycles". */
const char *weight_name(const struct summary *summary);

/** Returns where the trace's times and cycles come from, such as "hardware"; NULL without any. */
const char *time_source(const struct summary *summary);
const char *backend_time_source(const char *backend);

/** Returns the name of a kind of gap, such as "overflow". */
const char *gap_key(enum gap_kind kind);

/** Summarises the threads of @selection, which may be NULL. Always call summary_fini(). */
int summary_make(struct summary *summary, const struct profile *profile,
		 const struct selection *selection, struct ptsight_error *error);

/** Makes the figures of the time between two summaries of one selection. */
int summary_between(struct summary *summary, const struct summary *earlier,
		    const struct summary *later, struct ptsight_error *error);

/** Sorts the rows, and lists @edges, by key_of_pair(caller, callee); false without memory. */
bool summary_put_in_order(struct summary *summary, const struct map *edges);

void summary_fini(struct summary *summary);

static inline void auto_summary(struct summary *summary)
{
	summary_fini(summary);
}
