// Holding every thread of a running process still, through ptrace, so that none of them notices.
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include "base/error.h"
#include "base/vector.h"

enum held_state {
	HELD_STOPPING,
	HELD_SEEKING, // it runs up to the system call that ends at `goal`
	HELD_STILL,   // where the kernel has yet to decide on restarting a system call
	HELD_GONE,    // ended, or let go
};

struct held_thread {
	pid_t tid;
	enum held_state state;
	uint64_t goal;
	struct user_regs_struct regs; // while it is still
};

struct hold {
	// Set by the caller.
	pid_t pid;
	void (*idle)(void *context); // serves threads that wait for the recorder, or NULL
	void *context;

	VECTOR(struct held_thread) threads;
	bool did_exec;
	bool has_ended; // with `wait_status`, which only we have been told
	int wait_status;
};

/** Stops all threads. Fails with ESRCH if none is left. */
int hold_all(struct hold *hold, struct ptsight_error *error);

/** Holds a process that we watch and that is stopped at its exec, once that has returned. */
int hold_after_exec(struct hold *hold, struct ptsight_error *error);

/** Returns the first thread that is still, or NULL. */
struct held_thread *hold_first(const struct hold *hold);

/** Gives a still thread its `regs`; false if it has been killed. */
bool hold_store(const struct held_thread *thread);

/** Lets a still thread run until it has made the system call that ends at @goal. */
void hold_seek(struct held_thread *thread, uint64_t goal);

/** Waits until every thread is still, or gone. */
void hold_settle(struct hold *hold);

/** Lets all threads go. A process that was stopped by a signal stays so. */
void hold_release(struct hold *hold);
