// The interface of an analysis. It says what it needs from the walk, takes what it asked for, and
// prints its section of a report. Only `option` and what it uses need be set. A function that
// returns false has run out of memory.
#pragma once

#include "result/summary.h"

/** What the walk does only if somebody needs it, as each has a cost. */
enum need {
	NEEDS_TREE = 1,		// it keeps the calling-context tree in the summary's tables
	NEEDS_INSTRUCTIONS = 2, // likewise the count of each instruction
	NEEDS_STEPS = 4,	// it leaves the fused loop, and calls step() for each block
	NEEDS_STOPWATCH = 8,	// it tells each thread's stopwatch of every frame
};

/** Which options order the rows that an analysis prints. */
enum ranked {
	RANKED_OTHERWISE,
	RANKED_BY_MEASURE, // --by
	RANKED_FULLY,	   // --by and --sort
};

/** An analysis that is to run. */
struct analysis_choice {
	const struct analysis *analysis;
	const char *value; // of its option, or NULL
	void *context;	   // whatever its header asks for, or NULL
	bool is_shown;	   // and not only there for another
};

struct analysis_choices {
	struct analysis_choice all[MAX_ANALYSES];
	size_t count;
};

#define choices_each(choice, choices)                                                         \
	for (__auto_type choice = (choices)->all; choice < (choices)->all + (choices)->count; \
	     choice++)

/** An analysis at work on one of the chosen threads. */
struct analyser {
	const struct analysis *analysis;
	const struct analysis_choice *choice;
	struct profile *profile;
	void *figures;		       // `size` bytes that all threads share; they start as zeros
	struct thread_profile *thread; // NULL in restart()
	void *own;		       // `thread_size` bytes, likewise
};

/** The branch stack of a RECORD_SAMPLE. */
struct branch_sample {
	const struct branch_run *runs; // the newest first
	size_t count;
	struct view *view; // the thread's code
	const struct record *record;
};

/** A piece of a worker's figures. Only the ids in `functions` mean the same after the journey. */
struct partial {
	uint32_t functions[2];
	uint64_t words[8];
};

struct partials {
	VECTOR(struct partial) all;
};

struct section;

struct analysis {
	const char *option; // as report's help shows it: "--slowest NAME"
	const char *help;
	unsigned needs;
	const struct analysis *builds_on; // or NULL; it runs too
	bool value_is_function;		  // so it is an error if none of that name has run
	enum ranked ranked;
	bool shows_predictions;

	size_t size, thread_size;
	void (*fini)(void *figures);

	// The flow of a thread, in order.
	bool (*start)(struct analyser *analyser);
	bool (*step)(struct analyser *analyser, const struct step *step);
	bool (*sample)(struct analyser *analyser, const struct branch_sample *sample);
	bool (*hint)(struct analyser *analyser, uint64_t payload);
	bool (*gap)(struct analyser *analyser, enum gap_kind kind);
	/** The thread's stack is no more; it runs on with another, unless @for_good. */
	bool (*end)(struct analyser *analyser, bool for_good);

	/** Starts the figures, first and again as --time begins. By default: fini(), and zeros. */
	void (*restart)(struct analyser *analyser);

	/**
	 * An analysis that follows the flow gets threads and shards if it has these two. A worker
	 * calls start() and step() for a part of one thread's flow, of whose stack it knows only
	 * the frames that have opened since. It then calls spill(), and restarts with zeros in
	 * `own`. join() gets each partial in the true thread, in the order of the flow.
	 */
	bool (*spill)(struct analyser *analyser, struct partials *partials);
	bool (*join)(struct analyser *analyser, const struct partial *partial);

	/** Puts in @summary those of the figures that other views show too. */
	bool (*summarise)(void *figures, struct summary *summary);
	/** Fails, with the remedy, if the trace has turned out to lack what it takes. */
	int (*check)(const struct summary *summary, struct ptsight_error *error);
	/** Prints text, or keys of the open JSON object. */
	int (*print)(const struct section *section, struct ptsight_error *error);
};

/** Tells whether @analysis reads the flow itself, and not only what the walk keeps. */
static inline bool analysis_follows_flow(const struct analysis *analysis)
{
	return analysis->start || analysis->step || analysis->hint;
}

/** Returns a number that names @analysis in a shard. */
static inline uint32_t analysis_key(const struct analysis *analysis)
{
	return (uint32_t)hash_text(1, analysis->option, strlen(analysis->option));
}

/** Returns the choice of @analysis, or NULL. */
struct analysis_choice *choices_find(const struct analysis_choices *choices,
				     const struct analysis *analysis);
