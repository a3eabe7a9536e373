// The profile of a trace: its observer, with the counts of each thread and the analyses that run.
#pragma once

#include "profile/analysis.h"
#include "profile/ended.h"
#include "profile/task_roots.h"
#include "profile/time_account.h"
#include "profile/watch.h"
#include "walk/compiled/compiled.h"

struct analysers {
	struct analyser *items; // in the order of their choice
	size_t count;
};

struct thread_profile {
	struct profile *profile;
	const struct trace_thread *thread;
	uint64_t gaps[GAP_KINDS];
	uint64_t spins; // see the listener's spun()
	uint64_t samples;
	bool is_equipped; // it has been chosen, at its start or by the name of a later program
	const struct process *process; // that its stacks in the tree are of, or NULL
	size_t task, program;	       // the indexes of that among the tables' and the thread's
	struct analysers analysers;    // none unless it is a chosen thread, and has not ended
	struct stepper stepper;	       // if the profile has a sink for steps
	struct stopwatch stopwatch;    // if its calls are timed
	struct map sampled_branches;   // by function
	struct time_account time;

	// Once the thread has ended, only the edges, the hits and the clock remain of its counts,
	// and its tallies are those that are not zero.
	struct counts counts;
	VECTOR(struct function_tally) final_tallies;
};

struct profile_options {
	struct analysis_choices analyses;
	unsigned needs;			 // theirs, and the caller's own
	const struct selection *threads; // that the analyses and the tables cover
	enum tree_roots roots;
	uint32_t max_contexts; // nodes of a tree
	uint64_t max_rows;     // that will be shown of a list; 0 for all
	bool folds_threads;    // see ended.h
	bool predicts;	       // steps get their predictions from a model

	// For a command that wants the flow itself. Then nothing is counted but instructions and
	// gaps.
	const struct step_sink *steps;
	bool (*sampled)(void *context, const struct trace_thread *thread, struct view *view,
			const struct record *sample);

	void *context; // of whatever takes over the listener
};

/** Has @analysis run, with all that it needs. Returns its choice, which may be an earlier one. */
struct analysis_choice *profile_options_choose(struct profile_options *options,
					       const struct analysis *analysis);

/** What sampled.c keeps of a trace of branch stacks. */
struct sampling {
	VECTOR(struct branch_run) runs; // of the sample at hand, the newest first
	struct map stretches;		// from a pair of points to one more than the instructions
	bool lacks_code;
};

struct profile {
	struct trace *trace;
	struct profile_options options;
	struct time_window window; // see session/window.c
	struct watches watches;
	bool failed; // memory ran out

	struct listener counting; // what counts the decoder's reports
	struct step_sink sink;	  // what gets them as steps too, if it has a step()
	struct compiled compiled[MAX_LANES];
	struct analysers analysers; // these own the figures, and each thread has copies

	VECTOR(struct thread_profile *) threads;
	struct ended_threads ended; // that are no longer among those
	struct map sightings;	    // a struct suspended_stacks for each pid
	struct map forks;	    // likewise the stacks at each fork, until its child starts
	struct tables tables;
	struct task_roots roots;
	struct shared_times times;
	struct sampling sampling;
	struct crash_stack crash_stack; // of the program, once that thread has ended
	enum prediction_source prediction_source;
};

/** Makes the profile of @trace, and becomes its observer. */
int profile_new(struct trace *trace, const struct profile_options *options, struct profile **out,
		struct ptsight_error *error);
void profile_free(struct profile *profile);
DEFINE_AUTO(profile, profile_free)

/** Fails if the profile has stopped being exact for want of memory. */
int profile_check(const struct profile *profile, struct ptsight_error *error);

/** Forgets all that has been counted, and the trace's time so far, but not where each thread is. */
void profile_clear(struct profile *profile);

/** Summarises the threads of @selection, which may be NULL. Always call summary_fini(). */
int profile_summarise(struct profile *profile, const struct selection *selection,
		      struct ranking ranking, struct summary *summary, struct ptsight_error *error);

/** Returns the totals of @thread, but for its calls and branches. */
struct thread_summary thread_summary_of(const struct thread_profile *thread);

static inline bool thread_is_chosen(const struct thread_profile *thread)
{
	return selection_has(thread->profile->options.threads, thread->thread);
}

static inline bool thread_keeps_instructions(const struct thread_profile *thread)
{
	return thread->profile->options.needs & NEEDS_INSTRUCTIONS && thread_is_chosen(thread);
}

/** Returns the index of the point at @vaddr in the code that runs now, or NO_POINT. */
static inline uint32_t profile_point(struct profile *profile, uint64_t vaddr)
{
	struct decoder *decoder = trace_decoder(profile->trace);
	return points_locate(&profile->tables.points, decoder->graph, &decoder->view, vaddr);
}

// listener.c

/** Returns the listener that counts. Its context is a struct thread_profile. */
struct listener profile_listener(const struct profile *profile);

/** Gives the decoder's reports to @counting from now on, and as steps to whoever needs those. */
void profile_listen(struct profile *profile, struct listener counting);

/** The graph grows whichever thread is decoded. Returns the counts, grown to fit, or NULL. */
struct counts *fitted_counts(struct thread_profile *thread);

/** Sets the stopwatch of @thread, which must be timed, for the move at hand. */
void thread_set_stopwatch(struct thread_profile *thread);

/** Returns the stacks at @key in @stacks, new ones if need be, or NULL without memory. */
struct suspended_stacks *suspended_stacks_at(struct map *stacks, uint64_t key);

// analysers.c. Those that return false have run out of memory.

bool analysers_init(struct profile *profile);
bool analysers_start(struct thread_profile *thread);
void analysers_restart(const struct analysers *analysers);
void analysers_fini(struct analysers *analysers);

/** Calls @hook, with the other arguments, in each analyser of @thread that has it. */
#define analysers_call(thread, hook, ...)                                                     \
	({                                                                                    \
		bool has_memory_ = true;                                                      \
		vector_each(each_, &(thread)->analysers)                                      \
			has_memory_ =                                                         \
				has_memory_ && (!each_->analysis->hook ||                     \
						each_->analysis->hook(each_, ##__VA_ARGS__)); \
		has_memory_;                                                                  \
	})

// sampled.c

/** Counts the branch stack of a RECORD_SAMPLE; false without memory. */
bool profile_add_sample(struct thread_profile *thread, struct view *view,
			const struct record *sample);
