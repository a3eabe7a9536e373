// The profile of a stored trace, with the names and figures of `ptsight report --json`.
//
// Where the JSON has null, a figure is PTSIGHT_UNKNOWN and a string is NULL. The strings last as
// long as the profile.
#ifndef PTSIGHT_PROFILE_H
#define PTSIGHT_PROFILE_H

#include <ptsight/ptsight.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ptsight_profile;

/** Decodes all of the trace at @path. */
int ptsight_profile_open(const char *path, const struct ptsight_trace_options *options,
			 struct ptsight_profile **out, struct ptsight_error *error);

/** @profile may be NULL. */
void ptsight_profile_close(struct ptsight_profile *profile);

struct ptsight_totals {
	uint32_t size;	    // sizeof this struct as the caller compiled it
	uint32_t functions; // their ids are 1 to this, from the largest overhead down
	uint32_t threads;
	uint32_t lower_bounds; // not 0 if more may have run than the counts say
	uint64_t instructions, calls, cycles;
	uint64_t time_ns;    // of all threads together, if calls are timed
	uint64_t elapsed_ns; // from the trace's first time to its last
	uint64_t gaps;
	const char *backend, *command;
	const char *time_source;    // "hardware", "simulated", "modelled" or "instrumented"
	const char *overhead_of;    // "cpu_time", "cycles", "instructions" or "branches"
	const char *warnings;	    // lines about what the figures lack, and why; usually empty
	uint64_t cpu_ns, kernel_ns; // sampled; the second is part of the first
	uint64_t wait_ns;
	uint64_t recorder_ns; // what the recorder took of the threads' time, which those leave out
	uint64_t time_samples;
	uint64_t waits; // how many places ptsight_profile_get_wait() has

	const char *partial;  // the kinds of omission, as in "attached,gaps"; empty for a whole run
	uint64_t exit_status; // of the program, if it exited
	uint64_t signal;      // that killed it, or 0 if it exited
	uint64_t fault_address; // that raised the signal
	uint64_t child_crashes; // of its descendants
};

int ptsight_profile_get_totals(struct ptsight_profile *profile, struct ptsight_totals *totals,
			       struct ptsight_error *error);

struct ptsight_function {
	uint32_t size; // sizeof this struct as the caller compiled it
	uint32_t id;
	const char *name, *module;
	uint64_t address; // of its entry, as the module's file has it
	double overhead;  // its own share, in percent
	uint64_t calls;
	uint64_t self_instructions, total_instructions;
	uint64_t self_cycles, total_cycles;
	uint64_t self_time_ns, total_time_ns;
	uint64_t self_cpu_ns, total_cpu_ns, self_kernel_ns;
	uint64_t self_wait_ns, total_wait_ns;
};

/** An @id that no function has fails with ERANGE. */
int ptsight_profile_get_function(struct ptsight_profile *profile, uint32_t id,
				 struct ptsight_function *function, struct ptsight_error *error);

/** The waits of one of the program's own functions, in one library function and system call. */
struct ptsight_wait {
	uint32_t size;			 // sizeof this struct as the caller compiled it
	uint32_t idle;			 // not 0 if its threads only wait there for work
	uint32_t function_id, callee_id; // the second is PTSIGHT_NO_ID if it made the call itself
	uint64_t wait_ns, count, threads;
	char syscall[32]; // empty if the trace does not tell

	// Of the futex that it waited on longest.
	uint64_t lock_address;
	const char *lock_name;
	uint32_t released_by_id; // or PTSIGHT_NO_ID
};

/** The longest has the @index 0, and the idle ones come last. Beyond them it fails with ERANGE. */
int ptsight_profile_get_wait(struct ptsight_profile *profile, uint64_t index,
			     struct ptsight_wait *wait, struct ptsight_error *error);

/** In place of a caller's or a callee's id. */
#define PTSIGHT_ANY_FUNCTION 0

/** The calls from one function to another. */
struct ptsight_edge {
	uint32_t caller_id, callee_id; // PTSIGHT_NO_ID for one that neither ran nor was called
	const char *caller, *callee;
	uint64_t calls;
};

/**
 * Stores up to @capacity of the edges from @caller_id to @callee_id, of @edge_size bytes each, the
 * largest first. Returns how many there are, which may be more, or a negative errno value.
 */
ssize_t ptsight_profile_get_edges(struct ptsight_profile *profile, uint32_t caller_id,
				  uint32_t callee_id, struct ptsight_edge *edges, size_t edge_size,
				  size_t capacity, struct ptsight_error *error);

#ifdef __cplusplus
}
#endif

#endif
