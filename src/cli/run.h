// Running a program under the recorder, as record and top do: the trace file, the
// signals that the user sends, and the exit status.
#pragma once

#include <limits.h>

#include "cli/cli.h"
#include "perfdata/writer.h"
#include "record/recorder.h"

struct run {
	// Set by the command.
	struct recorder_options options; // without a `warn`, warnings go to stderr
	const char *path;		 // of the trace file, or NULL for none
	uint64_t max_bytes;
	uint64_t duration_ns;  // 0 for no limit
	struct sink live;      // gets every record too, if it has a function
	bool signals_to_group; // the program has a terminal of its own, which sends it no signals

	struct recorder *recorder;
	struct writer *writer;
	char kernel_folder[PATH_MAX];
	uint64_t deadline_ns;
	bool writing_stopped;
	bool failed;
};

#define RUN_DEFAULTS                                                         \
	((struct run){ .options.code_cache_bytes = DEFAULT_CODE_CACHE_BYTES, \
		       .options.linger_ns = DEFAULT_LINGER_NS,               \
		       .options.trigger_limit = 1,                           \
		       .max_bytes = 8ul << 30 })

/** Starts the program. Returns 0, or the status to exit with after filling @error. */
int run_start(struct run *run, struct ptsight_error *error);

/** Records for a moment, at most about @timeout_ms if idle. Returns false once the program ends. */
bool run_step(struct run *run, unsigned timeout_ms);

/** Stops recording, and leaves the program running. */
void run_stop(struct run *run);

/** Sends @number to the program. */
void run_signal(const struct run *run, int number);

/** Returns the last signal that asked ptsight to stop, or 0. */
int run_interruption(void);

/** Has SIGINT and its like noted for run_interruption(), instead of ending ptsight. */
void run_catch_signals(void);

/** Describes how the program ended, such as "exited with status 1". */
const char *run_outcome(const struct run *run, char *buffer, size_t size);

/** Completes the trace file, says what is worth saying, and returns the status to exit with. */
int run_finish(struct run *run);

/** Returns the status to exit with after recorder_open() has failed with @code. */
int run_failure_status(int code);
