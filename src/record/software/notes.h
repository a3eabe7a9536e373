// The records that go beside the packets: made from a new process's /proc files, and from notes.
#pragma once

#include "record/sideband.h"
#include "record/software/protocol.h"

/** Sends the name and mappings of a process at its exec, and notes the mappings in @boot. */
int sideband_exec(struct sideband *sideband, pid_t pid, struct boot *boot,
		  struct ptsight_error *error);

/** Sends what @note of a thread says; @payload ends in a NUL. NOTE_PROBLEM is the caller's. */
int sideband_note(struct sideband *sideband, uint32_t pid, uint32_t tid, const struct note *note,
		  const char *payload, struct ptsight_error *error);
