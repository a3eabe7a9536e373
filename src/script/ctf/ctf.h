// Tracepoint events in the Common Trace Format: a folder with their description and their stream.
#pragma once

#include <signal.h>

#include "session/event_input.h"

#define CTF_FILES 2
#define CTF_SIGNATURE "/* CTF 1.8 */\n/* Written by ptsight */\n"

struct ctf_job {
	struct event_input *input;
	const volatile sig_atomic_t *is_cancelled;
	uint64_t event_count; // that have been written
};

/** Writes the export beside the folder @path, and moves it there once it is whole. */
int ctf_export(struct ctf_job *job, const char *path, struct ptsight_error *error);

/** Fills those files. It may stop early, and succeed, after a failed write or if cancelled. */
int ctf_write(struct ctf_job *job, FILE *metadata, FILE *stream, struct ptsight_error *error);
