// A program that the software recorder runs for a debugger. It halts at its start, and at each
// exec.
#pragma once

#include "record/recorder.h"
#include "record/software/halt.h"

struct halted_thread {
	pid_t tid;	   // ptrace has it stopped, with the program's vector state and FS
	struct halt *halt; // the rest of its state, which the program could have scribbled on
};

struct halted_threads {
	VECTOR(struct halted_thread) all; // in the order of their start
};

pid_t debuggee_pid(const struct recorder *recorder);

/** Returns what may be written while the program is halted. */
struct debugging *debuggee_settings(const struct recorder *recorder);

/** Tells whether a thread has something to report, and waits for debuggee_halt(). */
bool debuggee_wants_halt(const struct recorder *recorder);

/** Tells whether the only threads left are those that were told to stay. */
bool debuggee_is_stuck(const struct recorder *recorder);

/**
 * Halts all threads, lists them, and passes on all that they have logged. Returns 1, or 0 if the
 * program is ending or in an exec. Until debuggee_resume() the recorder must not be polled.
 */
int debuggee_halt(struct recorder *recorder, struct halted_threads *threads,
		  struct ptsight_error *error);

/** Lets each thread do what its `halt` says. */
void debuggee_resume(struct recorder *recorder);

/** Makes the packets of @tid, or for 0 of all threads to come too, fit a ring of @ring_bytes. */
void debuggee_restart_packets(struct recorder *recorder, uint32_t tid, uint64_t ring_bytes);
