// The records that go beside the packets: made from a process's /proc files, and from notes.
#pragma once

#include "record/backend.h"
#include "record/proc.h"
#include "record/software/payload.h"

/**
 * Sends the name and mappings of the process @pid as its thread @tid shows them, and adds them to
 * @payload. If it @has_run, its code may no longer be what the files hold.
 */
int sideband_process(struct recorder *recorder, pid_t pid, pid_t tid, bool has_run,
		     struct payload *payload, struct ptsight_error *error);

/**
 * Sends what @note of a thread says; @payload ends in a NUL. The waypoints in a new mapping go to
 * the thread's @slot.
 */
int sideband_note(struct recorder *recorder, struct slot *slot, struct record record,
		  const struct note *note, const char *payload, struct ptsight_error *error);
