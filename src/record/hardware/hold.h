// Holding a new program at each system call while it is loaded. Only then are the addresses of its
// marked functions known, and no perf event can make it wait for their breakpoints.
#pragma once

#include "record/backend.h"

struct hold {
	pid_t pid; // 0 if nothing is held
	int stop;  // the wait status of the stop that it is in, or 0
	unsigned quiet_calls;
};

/** Takes hold of a child before its exec; false, with errno set, if ptrace is refused. */
bool hold_begin(struct hold *hold, pid_t pid);

/** Looks whether the program has stopped, or has ended. */
void hold_check(struct hold *hold, struct recorder *recorder);

/** Notes that the program has mapped a file of code, so more may follow. */
static inline void hold_note_loading(struct hold *hold)
{
	hold->quiet_calls = 0;
}

/** Lets a stopped program go on: to its next stop, or for good once it has done loading. */
void hold_resume(struct hold *hold);

/** Lets the program go, wherever it is. */
void hold_end(struct hold *hold, struct recorder *recorder);
