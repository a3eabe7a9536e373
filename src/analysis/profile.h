// The profile of a trace: its observer, with counts for each thread.
#pragma once

#include "analysis/history.h"
#include "analysis/ranking.h"
#include "analysis/time_account.h"
#include "analysis/watch.h"
#include "trace/trace.h"
#include "walk/compiled/compiled.h"
#include "walk/steps.h"

struct function_tally {
	uint32_t function;
	struct tally tally;
};

struct thread_profile {
	struct profile *profile;
	const struct trace_thread *thread;
	uint64_t gaps[GAP_KINDS];
	uint64_t spins; // see the listener's spun()
	uint64_t samples;
	struct stepper stepper;	     // if the profile has a sink for steps
	struct stopwatch stopwatch;  // if its calls are timed
	struct map sampled_branches; // by function
	struct time_account time;

	// Once the thread has ended, only the edges, the hits and the clock remain of its counts,
	// and its tallies are those that are not zero.
	struct counts counts;
	VECTOR(struct function_tally) final_tallies;
};

#define CRASH_STACK_FRAMES 8

/** Where the thread was that a crash struck. */
struct crash_stack {
	uint32_t functions[CRASH_STACK_FRAMES]; // the innermost first
	size_t depth;				// which may be more than those
};

struct profile_options {
	struct ranking ranking; // of its summaries
	bool with_tree;
	uint32_t max_contexts;
	bool with_instructions;
	const struct selection *threads; // that the tree and `instructions` cover

	bool times_calls;
	const char *slowest; // the function whose slowest calls are kept, or NULL
	size_t slowest_limit;
	struct timeline *timeline; // or NULL; it gets the calls instead

	bool with_branches;
	size_t history_depth; // branches to a stack; 0 for no history
	bool history_is_inverted;
	uint64_t history_period; // instructions between stacks; 0 to have each branch in just one
	bool predicts;

	// For a command that wants the flow itself. Then nothing is counted but instructions and
	// gaps.
	const struct step_sink *steps;
	bool (*sampled)(void *context, const struct trace_thread *thread, struct view *view,
			const struct record *sample);

	/** The thread's flow is at a HINT_EVENT with the value @time. False without memory. */
	bool (*reached_event)(void *context, const struct thread_profile *thread, uint64_t time);
	void *context; // of that, and of whatever takes over the listener
};

struct profile {
	struct trace *trace;
	struct profile_options options;
	struct watches watches;
	struct tree tree;
	struct compiled compiled;
	VECTOR(struct thread_profile *) threads;
	struct instruction_counts instructions; // of the threads that have ended
	struct map sightings;			// a struct suspended_stacks for each pid
	struct map forks; // likewise the stacks at each fork, until its child starts
	struct shared_times times;
	struct crash_stack crash_stack; // of the program, once that thread has ended
	bool failed;

	struct step_sink sink; // without a step(), there is none
	enum prediction_source prediction_source;
	struct branches branches;
	struct history history;
	struct durations durations;
	struct slowest slowest;

	// See sampled.c.
	struct time_window window;	// samples outside it are left out
	VECTOR(struct branch_run) runs; // of the sample at hand, the newest first
	struct map stretches;		// from a pair of points to one more than the instructions
	struct map stretch_runs;	// likewise, to how often
	bool lacks_sampled_code;
};

/** Makes the profile of @trace, and becomes its observer. */
int profile_new(struct trace *trace, const struct profile_options *options, struct profile **out,
		struct ptsight_error *error);
void profile_free(struct profile *profile);
DEFINE_AUTO(profile, profile_free)

/** The graph grows whichever thread is decoded. Returns the counts, grown to fit, or NULL. */
struct counts *fitted_counts(struct thread_profile *thread);

/** Fails if the profile has stopped being exact for want of memory. */
int profile_check(const struct profile *profile, struct ptsight_error *error);

/** Forgets all that has been counted, and the trace's time so far, but not where each thread is. */
void profile_clear(struct profile *profile);

/** Returns what fills the branches and the history from a full trace. */
struct step_sink flow_branches_sink(struct profile *profile);

/** Counts the branch stack of a RECORD_SAMPLE; false without memory. */
bool profile_add_sample(struct thread_profile *thread, struct view *view,
			const struct record *sample);
