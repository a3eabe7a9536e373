// A program under the recorder, with its trace file.
#pragma once

#include <limits.h>

#include "perfdata/writer.h"
#include "record/recorder.h"

#define MIN_TRACE_BYTES (4ul << 10)
#define MAX_TRACE_BYTES (1ul << 50)

struct run {
	// Set before its launch.
	struct recorder_options options; // with a `warn`
	const char *path;		 // of the trace file, or NULL for none
	uint64_t max_bytes;
	uint64_t duration_ns;  // 0 for no limit
	struct sink live;      // gets every record too, if it has a function
	bool signals_to_group; // the program has a terminal of its own, which sends it no signals
	void (*prepare_first)(void); // before the options' own, or NULL
	bool keeps_temp_file; // until run_publish(), which may never come, rather than only to the
			      // start
	void (*amend_end)(void *context, struct record *end); // with the options' context; or NULL

	struct recorder *recorder;
	struct temp_file temp; // of the trace file
	struct writer *writer;
	char kernel_folder[PATH_MAX];
	uint64_t deadline_ns;
	uint64_t written_bytes; // once it is complete
	bool is_ordered;	// as the recording's setup says
	bool writing_stopped, is_near_limit;
	struct ptsight_error failure; // of the recorder, if its code is not 0
};

#define RUN_DEFAULTS                                                         \
	((struct run){ .options.code_cache_bytes = DEFAULT_CODE_CACHE_BYTES, \
		       .options.linger_ns = DEFAULT_LINGER_NS,               \
		       .options.trigger_limit = 1,                           \
		       .max_bytes = 8ul << 30 })

/** Starts the program. If the failure is recorder_open()'s, it sets @cannot_run. */
int run_launch(struct run *run, bool *cannot_run, struct ptsight_error *error);

/** Gives the trace its name, and an older file that name with ".old". A failure is the run's. */
void run_publish(struct run *run);

/** Fails if the output @name is the program, one of its arguments, or its input. */
int run_spare_inputs(const struct run *run, const char *name, struct ptsight_error *error);

/** Records for a moment, at most about @timeout_ms if idle. Returns false once the program ends. */
bool run_poll(struct run *run, unsigned timeout_ms);

/** Writes the latest trace of a flight recording. */
void run_snapshot(struct run *run);

/** Stops recording for @reason, and leaves the program running. */
void run_stop_for(struct run *run, enum end_reason reason);

/** Stops recording, and leaves the program running. */
void run_stop(struct run *run);

/** Lets go of the program, and completes the trace file. */
int run_complete(struct run *run, struct ptsight_error *error);
