// Ended threads of a live profile, of which there may be thousands a second for days.
//
// Beyond the first ones, a small thread keeps only its own totals and its waits. Its functions are
// added to a *remainder*: its process's, or for a main thread one that all processes share. So
// every sum stays exact, unless it is of just such a thread or process.
#pragma once

#include "profile/time_account.h"
#include "result/summary.h"

struct function_tally {
	uint32_t function;
	struct tally tally;
};

struct ended_thread {
	struct thread_summary summary;
	struct thread_waits *waits; // or NULL
};

struct remainder {
	VECTOR(struct function_tally) tallies;
	struct map tally_indexes;
	struct map edges, watch_hits;
	struct sampled_stack times;
	uint64_t gaps[GAP_KINDS], spins;
};

/** All zeros has none. */
struct ended_threads {
	uint64_t whole_count, instructions; // of those that are kept whole; and of all
	VECTOR(struct ended_thread) folded;
	struct map remainders; // by pid, or NO_THREAD
};

/** Tells whether @thread, which has ended and been compacted, is one to fold. */
bool ended_should_fold(struct ended_threads *ended, const struct thread_profile *thread);

/** Takes what is to be kept of @thread, which the caller then frees; false without memory. */
bool ended_fold(struct ended_threads *ended, struct thread_profile *thread);

/** Sets all figures to 0. */
void ended_clear(struct ended_threads *ended);

void ended_fini(struct ended_threads *ended);
