// Job control: the shell sees only ptsight, so ptsight stops exactly when the program does.
#pragma once

#include <sys/types.h>

/** Stops ptsight for as long as the process @pid stays stopped, if there is a shell to notice. */
void job_stop_with(pid_t pid);
