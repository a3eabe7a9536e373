// Watchpoints are the CPU's own, so they cost nothing until they are hit. Linux keeps a thread's
// debug registers after ptrace has let it go, and sends it a SIGTRAP for each hit.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "record/software/halt.h"

// The first two take a thread that ptrace has stopped.

/** Returns false if the machine has no debug registers to give. */
bool watchpoints_load(pid_t tid, const struct watchpoint watchpoints[MAX_WATCHPOINTS]);

/** Returns a bit for each that the thread's last trap was for. */
unsigned watchpoints_find_hits(pid_t tid);

/** As watchpoints_load(), for a thread that waits with its signals blocked. */
bool watchpoints_load_new(pid_t tid, const struct watchpoint watchpoints[MAX_WATCHPOINTS]);
