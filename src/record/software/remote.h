// Working in a process whose threads are held: their states, and system calls made in its name.
#pragma once

#include "record/software/hold.h"
#include "record/software/payload.h"
#include "record/software/segment.h"

/** Reads the state of a still thread. These two return false if it has been killed. */
bool remote_get_state(const struct held_thread *thread, struct native_state *state);
bool remote_set_state(struct held_thread *thread, const struct native_state *state);

struct remote {
	struct hold *hold;
	int memory;
	uint64_t stub_vaddr; // code that is borrowed for a system call
};

/** Opens the memory of a held process. It returns false, with errno set, if that fails. */
bool remote_open(struct remote *remote, struct hold *hold);
void auto_remote(struct remote *remote);

/**
 * Maps and writes @payload, hands it @segment, and stores its @base. After a failure nothing is
 * left of it.
 */
int remote_load_runtime(const struct remote *remote, struct payload *payload,
			const struct shared_segment *segment, uint64_t *base,
			struct ptsight_error *error);

/** Tells whether the process is under mlockall(MCL_FUTURE). */
bool remote_locks_new_memory(const struct remote *remote);

/** Unmaps all the memory of the runtime at @base, in which no thread runs any more. */
void remote_unmap_runtime(const struct remote *remote, uint64_t base, uint64_t size);
