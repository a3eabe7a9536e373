// Starting the program.
#pragma once

#include "record/recorder.h"

/** Starts the program, and stores the @pid of the process, which is stopped at its exec. */
int launch(const struct recorder_options *options, pid_t *pid, struct ptsight_error *error);

/** Kills and reaps a process that launch() started. */
void launch_cancel(pid_t pid);
