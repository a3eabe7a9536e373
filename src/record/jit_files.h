// The files in which JITs name their code, /tmp/perf-PID.map and jit-PID.dump, read into the trace
// while the run lasts. It stands between a back end and the sink, and learns of processes there.
#pragma once

#include "base/map.h"
#include "perfdata/record.h"

/** All zeros, with `next`, is ready. */
struct jit_files {
	struct sink next;
	bool removes_maps;    // of processes that have ended, as nobody but us has asked for them
	struct map processes; // those that may name code, by pid
	uint64_t poll_ns;     // of the last look
};

/** The function of its sink. */
int jit_files_take(void *context, const struct record *record, struct ptsight_error *error);

/** A process has opened its perf map, or written to it. The file has no times; these are exact. */
struct perf_map_note {
	uint64_t time_ns;
	uint64_t size; // of the file then
	bool is_opened;
};

int jit_files_note(struct jit_files *files, uint32_t pid, struct perf_map_note note,
		   struct ptsight_error *error);

/** Looks for what else has been added, if that is due. All notes so far must have been taken. */
int jit_files_poll(struct jit_files *files, struct ptsight_error *error);

void jit_files_fini(struct jit_files *files);
