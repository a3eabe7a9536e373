// Putting the runtime into a process that has just done exec. ptrace holds the process for only
// that long: the kernel loads the program as ever, and afterwards any debugger may attach.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "record/software/protocol.h"

enum tracee_state {
	TRACEE_RUNNING,
	TRACEE_AT_EXEC, // stopped, with its new program loaded
	TRACEE_GONE,
};

/** Starts to watch the thread @tid for an exec. */
int tracee_seize(pid_t tid, struct ptsight_error *error);

/** Looks at a watched thread, and lets it run on past any other stop. Stores its @status if gone.
 */
enum tracee_state tracee_check(pid_t tid, bool wait, int *status);

/** Stops watching a thread, unless it turns out to be at an exec, or gone. */
enum tracee_state tracee_release(pid_t tid, int *status);

/** Lets a stopped process go. If it was killed meanwhile, it is gone with @status instead. */
enum tracee_state tracee_detach(pid_t pid, int *status);

/** Fails unless the process at its exec runs 64-bit code. */
int tracee_check_mode(pid_t pid, struct ptsight_error *error);

/** Makes the process at its exec start in the runtime, and completes @boot. It stays stopped. */
int tracee_inject(pid_t pid, struct boot *boot, struct ptsight_error *error);
