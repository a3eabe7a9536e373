// The records that go beside the packets: made from a new process's /proc files, and from notes.
#pragma once

#include <time.h>

#include "base/map.h"
#include "perfdata/record.h"
#include "record/software/protocol.h"

struct sideband {
	struct sink sink;
	struct timespec start; // of the recording, by the clock that files have
	bool vdso_sent;
	struct map identities; // of the files seen so far, by a hash of their status
};

void sideband_fini(struct sideband *sideband);

/** Sends the records that every recording starts with. */
int sideband_begin(struct sideband *sideband, char *const *argv, struct ptsight_error *error);

/** Sends the name and mappings of a process at its exec, and notes the mappings in @boot. */
int sideband_exec(struct sideband *sideband, pid_t pid, struct boot *boot,
		  struct ptsight_error *error);

/** Sends what @note of a thread says; @payload ends in a NUL. NOTE_PROBLEM is the caller's. */
int sideband_note(struct sideband *sideband, uint32_t pid, uint32_t tid, const struct note *note,
		  const char *payload, struct ptsight_error *error);
