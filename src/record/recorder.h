// A recorder runs a program and turns what it does into records.
#pragma once

#include <signal.h>

#include "perfdata/record.h"

#define DEFAULT_LINGER_NS (2 * NS_PER_SECOND)
#define DEFAULT_CODE_CACHE_BYTES (256ul << 20)
#define MIN_CODE_CACHE_BYTES (256ul << 10)
#define MAX_CODE_CACHE_BYTES (512ul << 20)

struct recorder_options {
	char *const *argv;
	uint64_t code_cache_bytes; // for each of its zones
	uint64_t linger_ns;	   // how long to wait for children that outlive the program
	bool without_hints;	   // write only what PT hardware would

	/** Runs in the new process just before exec, to set its descriptors and signals. */
	void (*prepare)(void *context);
	/** Tells the user of something that is not recorded, and why. */
	void (*warn)(void *context, const char *message);
	void *context;
};

struct recorder;

/**
 * Loads the program, and holds it before its first instruction. It fails with ENOENT if the program
 * is not found, and with EACCES or ENOEXEC if it cannot be run. All calls on one recorder must come
 * from the same thread.
 */
int recorder_open(const struct recorder_options *options, struct recorder **out,
		  struct ptsight_error *error);

/** Lets the program run. Its records go to @sink, from this call and those below. */
int recorder_start(struct recorder *recorder, struct sink sink, struct ptsight_error *error);

/**
 * Passes on what has been logged, waiting up to @timeout_ms if nothing has. Returns 1 while the
 * program runs, and 0 once it has ended. After a failure the program runs on unrecorded.
 */
int recorder_poll(struct recorder *recorder, unsigned timeout_ms, struct ptsight_error *error);

/** Ends the recording, but not the program. */
int recorder_stop(struct recorder *recorder, struct ptsight_error *error);

/** Tells whether the program has run a handler for the standard signal @number since @time_ns. */
bool recorder_saw_signal(const struct recorder *recorder, int number, uint64_t time_ns);

/** Returns the program's pid once after each time that a signal has stopped it, and otherwise 0. */
pid_t recorder_take_stop(struct recorder *recorder);

/** Sends a signal to the program, or its process group. If it has ended, the lingering ends. */
void recorder_signal(struct recorder *recorder, int number, bool to_group);

/** Returns the wait status of the program, which has ended. */
int recorder_wait_status(const struct recorder *recorder);

/** A program that was never started is killed; one that runs is left to run. */
void recorder_close(struct recorder *recorder);
DEFINE_AUTO(recorder, recorder_close)
