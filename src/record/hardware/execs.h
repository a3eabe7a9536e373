// Seeing that the kernel has taken its events away from a process, as it does at the exec of a
// program that gains privileges or cannot be read.
//
// That happens after the exec's record and before the program is mapped, and it leaves the record
// of an exit. So such a process seems to end with an exec that has mapped nothing.
#pragma once

#include "record/backend.h"

#define EXEC_NAME_BYTES 16

struct exec_note {
	uint64_t time_ns;
	enum record_kind kind;
	uint32_t tid;
	char name[EXEC_NAME_BYTES];
};

struct execs {
	// A thread may change its CPU within an exec, so these wait until their order is known.
	VECTOR(struct exec_note) notes;
	VECTOR(struct exec_note) unmapped; // the execs that nothing has followed yet
};

void execs_fini(struct execs *execs);

/** Takes note of any of the kernel's records; false without memory. */
bool execs_note(struct execs *execs, const struct record *record);

/** Stores an omission for each such process, by the notes up to @time_ns, which are complete. */
int execs_judge(struct execs *execs, uint64_t time_ns, struct recorder *recorder,
		struct ptsight_error *error);
