// Following a thread through exec. ptrace holds the process for only that long: the kernel loads
// the program as ever, and afterwards any debugger may attach.
#pragma once

#include <stdbool.h>
#include <sys/wait.h>

#include "base/error.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define NOT_64_BIT "it is a 32-bit program, and only 64-bit ones can be traced"

static inline int stop_event(int status)
{
	return status >> 16;
}

/** Returns the signal that a stop was about to deliver, or 0. */
static inline long stop_signal(int status)
{
	return stop_event(status) || WSTOPSIG(status) == SYSCALL_STOP ? 0 : WSTOPSIG(status);
}

enum tracee_state {
	TRACEE_RUNNING,
	TRACEE_AT_EXEC, // stopped, with its new program loaded
	TRACEE_GONE,
};

/** Starts to watch the thread @tid for an exec. */
int tracee_seize(pid_t tid, struct ptsight_error *error);

/** Looks at a watched thread, and lets it pass any other stop. Stores its @status if gone. */
enum tracee_state tracee_check(pid_t tid, bool wait, int *status);

/** Stops watching a thread, unless it turns out to be at an exec, or gone. */
enum tracee_state tracee_release(pid_t tid, int *status);

/** Lets a stopped process go. If it was killed meanwhile, it is gone with @status instead. */
enum tracee_state tracee_detach(pid_t pid, int *status);

/** Fails unless the stopped thread runs 64-bit code. */
int tracee_check_mode(pid_t pid, struct ptsight_error *error);
