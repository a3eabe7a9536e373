// The one result: the figures of a run at one moment, with what they are measured in and what they
// lack. A profile makes it without changing, and so does a saved report. Renderers read only this.
#pragma once

#include "result/branches.h"
#include "result/ranking.h"
#include "result/waits.h"
#include "walk/counts.h"
#include "walk/steps.h"

#define MAX_ANALYSES 16
#define CRASH_STACK_FRAMES 8
#define MIN_TIME_SAMPLES 50 // with fewer, instructions say more
#define MIN_NOTABLE_WAIT_NS (10 * NS_PER_MS)

struct row {
	uint32_t function;
	uint64_t calls, self, total;
	spent_t self_spent, total_spent;
	uint64_t branches; // in samples
	struct times self_time, total_time;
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
	const char *text; // as the user wrote it
	uint64_t sites, hits;
	struct edges callers;
};

/** A thread; or a process, by its first thread. */
struct task_name {
	uint32_t pid, tid; // NO_THREAD where the trace does not tell
	char name[THREAD_NAME_BYTES + 1];
};

struct thread_summary {
	struct task_name thread;
	uint64_t instructions, calls;
	spent_t spent;
	uint64_t branches; // in samples
	struct time_totals time;
};

struct process_summary {
	struct task_name first;
	uint64_t instructions, calls, threads;
	struct times time;
};

/** What overhead is a share of. */
enum weight {
	WEIGHT_INSTRUCTIONS,
	WEIGHT_CYCLES,
	WEIGHT_BRANCHES, // in samples that have no cycles, and not all of whose code is there
	WEIGHT_CPU_TIME,
	WEIGHT_WALL_TIME, // CPU time and waiting
	WEIGHT_CALL_TIME, // as the trace's clock gives it to each call
};

/** The figures of some code, one of which is its weight. */
struct cost {
	uint64_t instructions;
	spent_t spent;
	struct times time;
	uint64_t branches;
};

/** Adds @cost @factor times; UINT64_MAX subtracts it. */
static inline void cost_add_scaled(struct cost *sum, struct cost cost, uint64_t factor)
{
	sum->instructions += factor * cost.instructions;
	sum->spent += factor * cost.spent;
	times_add_scaled(&sum->time, cost.time, factor);
	sum->branches += factor * cost.branches;
}

static inline void cost_add(struct cost *sum, struct cost cost)
{
	cost_add_scaled(sum, cost, 1);
}

static inline struct cost row_cost(const struct row *row)
{
	return (struct cost){ row->self, row->self_spent, row->self_time, row->branches };
}

static inline struct cost row_total_cost(const struct row *row)
{
	return (struct cost){ row->total, row->total_spent, row->total_time };
}

/** Where the thread was that a crash struck. */
struct crash_stack {
	uint32_t functions[CRASH_STACK_FRAMES]; // the innermost first
	size_t depth;				// which may be more than those
};

/** Where the figures were read from, for messages. */
struct origin {
	const char *name;	  // NULL for a program that is being recorded
	const char *path, *symfs; // as the user gave them; NULL for the defaults
	bool is_live;		  // the recorder tells the user of its own omissions
	bool is_saved;		  // they come from reports, and not from a trace
	bool mostly_waits;	  // the one such report says so, but not for how long
	bool lacks_mappings;	  // the input does not name its code as perf.data does
	bool ignores_files;	  // it is a pack, and the user has named other files
};

/** A thread's time in one program, and the node of the tree that its stacks stand on. */
struct tree_task {
	struct task_name thread;
	uint32_t node;
	bool has_own_node; // that is not its program's, or shared with other threads
};

/** The figures that grow with the code that ran. Each is empty unless it has been asked for. */
struct tables {
	struct tree tree;
	VECTOR(struct tree_task) tasks;		// empty unless the tree has nodes of programs
	struct instruction_counts instructions; // of the threads that have ended
	struct points points;
	struct map stretch_runs; // in samples: from a pair of points to how often all between ran
	struct map lock_names;	 // owns the names in `waits`, by a hash
};

void tables_fini(struct tables *tables);

struct summary {
	// A live view makes several summaries a second, so these are borrowed from the profile,
	// which must outlast the summary. One of saved reports has its own, in `store`.
	struct modules *modules; // which load their symbols and lines on first use
	const struct tables *tables;
	const struct branches *branch_table;   // or NULL
	const struct graph *graph;	       // has the bytes of generated code; or NULL
	VECTOR(const struct counts *) running; // of the threads that `tables` lacks so far
	void *figures[MAX_ANALYSES];	       // of each analysis, in the order of their choice
	struct saved_store *store;
	struct tables *script_tables; // see script_view.h; only their tree is its own

	struct origin origin;
	struct setup setup;
	struct trace_facts facts; // with strings of its own
	enum prediction_source prediction_source;
	struct ranking ranking;
	enum weight weight;
	bool shows_scripts;	 // see script_view.h
	bool lacks_instructions; // see WEIGHT_BRANCHES
	uint64_t instructions, calls;
	spent_t spent;
	uint64_t samples, branches;
	double seconds; // negative if the trace has no clock
	uint64_t gaps[GAP_KINDS];
	uint64_t gap_count;
	struct completeness completeness;
	struct crash_stack crash_stack;

	bool has_cpu_time, has_waits; // whether those parts of each `struct times` are known
	struct time_totals time;
	uint64_t busy_ns; // wall time during which some thread was not waiting
	struct waits waits;

	VECTOR(struct row) rows; // of the functions that ran or were called, as ranked
	struct edges edges;
	bool has_call_times;
	struct call_times_list call_times;
	VECTOR(struct watch_summary) watches;
	VECTOR(struct thread_summary) threads;	  // in the order of their start
	VECTOR(struct process_summary) processes; // likewise
};

/** What a summary of saved reports owns in the place of a profile. */
struct saved_store {
	struct modules modules;
	struct tables tables;
};

/** Returns what the run is called: its command, or else its file. */
static inline const char *summary_title(const struct summary *summary)
{
	return summary->facts.command ? summary->facts.command : summary->origin.name;
}

/** Returns the time of the trace's clock that is in @spent. */
static inline uint64_t summary_spent_ns(const struct summary *summary, spent_t spent)
{
	return clock_ticks_ns(&summary->setup.clock, spent[SPENT_TICKS]);
}

/** Tells whether there are call stacks, which samples and most saved reports lack. */
static inline bool summary_has_tree(const struct summary *summary)
{
	return summary->setup.has_pt && summary->tables->tree.nodes;
}

static inline bool summary_is_sampled(const struct summary *summary)
{
	return !summary->setup.has_pt;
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

/** Time in the kernel is mostly measured, and counts as the samples that would have found it. */
static inline uint64_t summary_time_samples(const struct summary *summary)
{
	return summary->time.user_samples + summary->time.own.kernel_ns / SAMPLE_PERIOD_NS;
}

/** Returns the CPU time that a sample stands for, on average. */
static inline uint64_t summary_sample_ns(const struct summary *summary)
{
	return MAX(summary->time.own.cpu_ns / MAX(summary_time_samples(summary), 1),
		   SAMPLE_PERIOD_NS);
}

/** Tells whether there are samples enough, or waiting enough, to be worth showing unasked. */
static inline bool summary_has_notable_time(const struct summary *summary)
{
	return (summary->has_cpu_time && summary_time_samples(summary) >= MIN_TIME_SAMPLES) ||
	       (summary->has_waits && summary->time.own.wait_ns >= MIN_NOTABLE_WAIT_NS) ||
	       summary->weight == WEIGHT_CPU_TIME || summary->weight == WEIGHT_WALL_TIME;
}

/** A rate means nothing for a function with only a sample or two. */
static inline bool row_has_rate(const struct row *row)
{
	return row->self_time.cpu_ns >= 5 * SAMPLE_PERIOD_NS;
}

/** Returns the function's own instructions per nanosecond of its CPU time. */
static inline double row_rate(const struct row *row)
{
	return row_has_rate(row) ? (double)row->self / (double)row->self_time.cpu_ns : 0;
}

static inline bool weight_is_time(const struct summary *summary)
{
	return summary->weight >= WEIGHT_CPU_TIME;
}

/** Tells whether the weights are estimates from samples of CPU time. */
static inline bool weight_is_sampled(const struct summary *summary)
{
	return summary->has_cpu_time &&
	       (summary->weight == WEIGHT_CPU_TIME || summary->weight == WEIGHT_WALL_TIME);
}

/** Returns how many decimals a share deserves. */
static inline int share_decimals(const struct summary *summary)
{
	return weight_is_sampled(summary) ? 1 : 2;
}

uint64_t cost_weight(const struct summary *summary, struct cost cost);

static inline struct cost summary_cost(const struct summary *summary)
{
	return (struct cost){ summary->instructions, summary->spent, summary->time.own,
			      summary->branches };
}

static inline uint64_t summary_weight(const struct summary *summary)
{
	return cost_weight(summary, summary_cost(summary));
}

static inline uint64_t row_weight(const struct summary *summary, const struct row *row)
{
	return cost_weight(summary, row_cost(row));
}

static inline uint64_t row_total_weight(const struct summary *summary, const struct row *row)
{
	return cost_weight(summary, row_total_cost(row));
}

static inline uint64_t thread_weight(const struct summary *summary,
				     const struct thread_summary *thread)
{
	return cost_weight(summary, (struct cost){ thread->instructions, thread->spent,
						   thread->time.own, thread->branches });
}

static inline bool node_is_task(const struct summary *summary, uint32_t node)
{
	return summary->modules->functions.items[summary->tables->tree.nodes[node].function]
		.is_task;
}

/** Returns what is in a node of @tree itself. */
static inline struct cost node_cost(const struct tree *tree, uint32_t node)
{
	return (struct cost){ tree->nodes[node].self, tree->spent[node], tree->times[node] };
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
	return completeness_set(&summary->completeness) & LOSSY_OMISSIONS;
}

/** Return the name of a weight in JSON, such as "cpu_time", and for people. */
const char *weight_key(enum weight weight);
const char *weight_words(enum weight weight);

/** Returns where the trace's times and cycles come from, such as "hardware"; NULL without any. */
const char *time_source(const struct summary *summary);
const char *backend_time_source(const char *backend);

/** Returns the name of a kind of gap, such as "overflow". */
const char *gap_key(enum gap_kind kind);

/** Makes the figures of the time between two summaries of one selection. */
int summary_between(struct summary *summary, const struct summary *earlier,
		    const struct summary *later, struct ptsight_error *error);

/** Ranks the rows, and lists @edges, by key_of_pair(caller, callee); false without memory. */
bool summary_put_in_order(struct summary *summary, const struct map *edges);

/** Gives the functions of the rows their short names; false without memory. */
bool summary_shorten_names(const struct summary *summary);

void summary_fini(struct summary *summary);

// caveats.c

/** Tells what is missing from the figures and why, but not what the user chose to leave out. */
void summary_explain(const struct summary *summary, const struct warning_sink *warnings);

/** Tells that too, and any exit status but 0: for a file, whose reader has chosen nothing. */
void summary_explain_fully(const struct summary *summary, const struct warning_sink *warnings);

/** Fails if it is of a saved report that lacks the tree. */
int summary_check_tree(const struct summary *summary, struct ptsight_error *error);

/** Warns if the tree has met its limit. */
void warn_of_contexts(const struct summary *summary, const struct warning_sink *warnings);

/** Warns of each module whose lines were wanted and are damaged. */
void warn_of_lines(const struct summary *summary, const struct warning_sink *warnings);

// ranking.c

/** Tells whether the figures have what @measure needs. */
bool summary_has_measure(const struct summary *summary, enum measure measure);

/** Fails, with the reason and the remedy, unless they have the one of their ranking. */
int summary_check_measure(const struct summary *summary, struct ptsight_error *error);

/** Chooses the weight for @ranking, or the best if its measure is missing, and sorts the rows. */
void summary_rank(struct summary *summary, struct ranking ranking);

/** Only sorts them. */
void summary_sort(struct summary *summary);

bool summary_knows_stalls(const struct summary *summary);

/** Returns the wall time during which every thread was waiting; 0 if that is not known. */
uint64_t summary_stalled_ns(const struct summary *summary);

/** Tells whether that would be most of the run without the recorder. */
bool summary_mostly_waits(const struct summary *summary);

DEFINE_AUTO_FINI(summary, summary_fini)

#define TOTALS_BYTES 512

/** Writes the totals in one line, without its end, to @buffer. */
const char *describe_totals(const struct summary *summary, char *buffer, size_t size);
