// A run as record and top make it: the signals that the user sends, and the exit status.
#pragma once

#include "cli/cli.h"
#include "record/run.h"

/**
 * Starts the program. Returns 0, or the status to exit with after filling @error. Without a `warn`
 * among the options, warnings go to stderr.
 */
int run_start(struct run *run, struct ptsight_error *error);

/** Records for a moment, at most about @timeout_ms if idle. Returns false once the program ends. */
bool run_step(struct run *run, unsigned timeout_ms);

/** Sends @number to the program. */
void run_signal(const struct run *run, int number);

/** Returns the last signal that asked ptsight to stop, or 0. */
int run_interruption(void);

/** Has SIGINT and its like noted for run_interruption(), instead of ending ptsight. */
void run_catch_signals(void);

/** Describes how the program ended, such as "exited with status 1". */
const char *run_outcome(const struct run *run, char *buffer, size_t size);

/** Waits for the spool, once nothing is recorded. A signal then completes the trace and exits. */
void run_await_output(struct run *run);

/** Completes the trace file, says what is worth saying, and returns the status to exit with. */
int run_finish(struct run *run);

/** Returns the status to exit with after recorder_open() has failed with @code. */
int run_failure_status(int code);
