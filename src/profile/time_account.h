// Where threads' time goes: what the hints of a software trace, or the switches of a hardware one,
// add to a profile.
#pragma once

#include "packet/hint.h"
#include "profile/own_code.h"
#include "trace/trace.h"

struct profile;
struct thread_profile;

struct wait_site {
	struct wait_place place;
	const char *lock_name; // the profile's; NULL unless the lock is in a module
	bool is_on_mutex;      // rather than on a condition, to go by the names of the frames
	bool is_parked;	       // by Go's scheduler, which has no goroutine for the thread
	uint64_t ns, count;
};

/** How often a function of the program's own has woken a waiter of a futex. */
struct release {
	uint64_t lock;
	uint32_t function;
	uint64_t count;
};

struct thread_waits {
	VECTOR(struct wait_site) sites;
	VECTOR(struct release) releases;
};

struct time_account {
	struct sampled_stack stack;
	struct time_totals totals;

	// Of the last HINT_PLACE.
	uint64_t place_ns;
	uint64_t instruction; // an instruction_key(), or 0 if that is not the top frame's
	uint64_t lock;

	struct thread_waits waits;
	struct map site_indexes, release_indexes; // by a hash, plus one
	uint32_t last_site;			  // likewise
	uint64_t wait_end_ns;			  // of the wait there, as far as it is known
};

/** What the threads of a profile share. */
struct shared_times {
	bool has_samples, has_waits; // the trace is of a kind that holds them
	struct map own_verdicts;
	struct map busy_by_period; // how long the chosen threads were not waiting, up to the period
	uint64_t busy_ns;	   // the sum of those
};

// Functions that return false have run out of memory.

/** The thread is at @point at @time_ns. Its sampled stack has been brought up to there. */
bool time_account_reach(struct thread_profile *thread, struct code_point point, uint64_t time_ns);

/** Takes a hint about that place. */
bool time_account_take_hint(struct thread_profile *thread, uint64_t payload);

/** Takes a time during which a thread of a hardware trace had no CPU, and the turn before it. */
bool time_account_take_absence(struct thread_profile *thread, const struct absence *absence);

/** Forgets all time before @from_ns. */
void time_account_clear(struct thread_profile *thread, uint64_t from_ns);

/** Lists the waits of the threads of @selection, in a run of @elapsed_ns. */
bool waits_make(struct waits *waits, const struct profile *profile,
		const struct selection *selection, uint64_t elapsed_ns);

void time_account_fini(struct time_account *account);
void shared_times_fini(struct shared_times *shared);
