// Where threads have waited, added up over a summary's threads.
#pragma once

#include "packet/hint.h"
#include "symbol/module.h"

/** The innermost function of the program's own on a stack. */
struct own_call {
	uint32_t function; // failing that, of a library that is not the language's; or of all
	uint32_t callee;   // the library's function that it has called, or FUNCTION_NONE
};

/** Where, in what and on what a thread waits. */
struct wait_place {
	struct own_call call;
	uint32_t cause; // see wait_hint_pack()
	uint32_t pid;	// whose `lock` it is
	uint64_t lock;	// a futex's address, or 0
};

/** The waits of one function of the program's own, in one library function and one system call. */
struct wait_row {
	struct own_call call;
	uint32_t cause; // see wait_hint_pack()
	bool is_idle;	// each of its threads only waits there for work; see docs/time.md
	uint64_t ns, count, threads;
	size_t first_lock, lock_count;
};

/** The part of a wait_row that was on one futex. */
struct lock_row {
	struct wait_place place;
	const char *name;  // of the variable, or NULL; it lasts as long as the profile
	uint32_t releaser; // the function that has woken its waiters most often, or FUNCTION_NONE
	uint64_t ns, count;
	bool is_idle; // as its row
};

/** All zeros is empty. Functions that return false have run out of memory. */
struct waits {
	VECTOR(struct wait_row) rows;	      // the longest first, but the idle ones last
	VECTOR(struct lock_row) locks;	      // those of each row together, the longest first
	struct map row_indexes, lock_indexes; // plus one, until they are put in order
};

static inline uint64_t wait_row_key(struct own_call call, uint32_t cause, bool is_idle)
{
	return hash_mix(hash_mix(0, key_of_pair(call.function, call.callee)),
			key_of_pair(cause, is_idle));
}

static inline uint64_t futex_key(uint32_t pid, uint64_t lock)
{
	return hash_mix(hash_mix(0, pid), lock);
}

/** Adds to the row of the same place. A place's idle waits have a row of their own. */
bool waits_add_row(struct waits *waits, struct wait_row row);
bool waits_add_lock(struct waits *waits, struct lock_row lock);

/** Ends the adding. */
void waits_put_in_order(struct waits *waits, const struct modules *modules);

/** Lists what has been waited between two lists of the same threads. */
bool waits_between(struct waits *waits, const struct waits *earlier, const struct waits *later,
		   const struct modules *modules);

bool waits_are_mostly_idle(const struct waits *waits);

void waits_fini(struct waits *waits);

#define WAIT_CAUSE_BYTES 24

/** Returns the name of the system call, or "page_fault", or NULL if the trace does not tell. */
const char *wait_cause_name(uint32_t cause, char buffer[WAIT_CAUSE_BYTES]);

/** The inverse of that. */
uint32_t wait_cause_of(const char *name);
