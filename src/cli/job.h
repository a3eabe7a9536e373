// Job control: the shell sees only ptsight, so ptsight stops exactly when the program does.
#pragma once

#include <sys/types.h>

/** Stops ptsight for as long as the process @pid stays stopped, if there is a shell to notice. */
void job_stop_with(pid_t pid, int number);

/** Gives the program a signal that came from the terminal, if it has left our process group. */
void job_pass_on(pid_t pid, int number);

/** Such a program gets the terminal once it is stopped for using that. This undoes it. */
void job_take_terminal_back(void);
