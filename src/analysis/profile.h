// The profile of a trace: its observer, with counts for each thread.
#pragma once

#include "analysis/branches.h"
#include "analysis/counts.h"
#include "analysis/watch.h"
#include "trace/trace.h"

/** Tells which threads a summary, or the tree, covers. All zeros is every thread. */
struct selection {
	VECTOR(uint32_t) tids;
	VECTOR(uint32_t) pids;
};

struct function_tally {
	uint32_t function;
	struct tally tally;
};

struct thread_profile {
	struct profile *profile;
	const struct trace_thread *thread;
	uint64_t gaps[GAP_KINDS];
	uint64_t spins;		     // see the listener's spun()
	struct map sampled_branches; // by function

	// Once the thread has ended, only the edges, the hits and the clock remain of its counts,
	// and its tallies are those that are not zero.
	struct counts counts;
	VECTOR(struct function_tally) final_tallies;
};

struct profile_options {
	bool with_tree;
	uint32_t max_contexts;
	bool with_instructions;
	const struct selection *threads; // that the tree and `executed` cover
	bool plain_walk;		 // the reference path
};

struct profile {
	struct trace *trace;
	struct profile_options options;
	struct watches watches;
	struct tree tree;
	VECTOR(struct thread_profile *) threads;
	struct map executed;  // see counts_add_instructions(); of the threads that have ended
	struct map sightings; // a shelf for each pid
	struct map forks;     // a shelf of the stacks at each fork, until its child starts
	bool failed;

	// See sampled.c.
	struct branches branches;
	VECTOR(struct branch_run) runs; // of the sample at hand, the newest first
	struct map stretches;		// from a pair of points to one more than the instructions
	bool lacks_sampled_code;
};

/** Makes the profile of @trace, and becomes its observer. */
int profile_new(struct trace *trace, const struct profile_options *options, struct profile **out,
		struct ptsight_error *error);
void profile_free(struct profile *profile);
DEFINE_AUTO(profile, profile_free)

/** Fails if the profile has stopped being exact for want of memory. */
int profile_check(const struct profile *profile, struct ptsight_error *error);

/** Counts the branch stack of a RECORD_SAMPLE; false without memory. */
bool profile_add_sample(struct thread_profile *thread, struct view *view,
			const struct record *sample);

bool selection_has(const struct selection *selection, const struct trace_thread *thread);
