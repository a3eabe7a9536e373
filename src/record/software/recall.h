// Calling all threads of a process back to the runtime, and holding them at its checkpoint: to
// take the runtime out, or for a debugger.
#pragma once

#include "record/software/remote.h"

struct software;

struct recall {
	struct software *soft;
	struct hold hold;
	struct remote remote;
	uint64_t base; // of the runtime
	struct runtime_header header;
	struct control control;
	bool is_told;
};

/** Stops the threads of @pid wherever they are. Always call recall_end(). */
int recall_begin(struct recall *recall, struct software *soft, pid_t pid, uint64_t base,
		 struct ptsight_error *error);

/** Returns false if there is no runtime at `base`, or the process never ran in it. */
bool recall_read_runtime(struct recall *recall, struct boot *boot);

/** Sets control.order. */
bool recall_tell(struct recall *recall, enum order order);

/** Gives @order, and waits until every thread is at the checkpoint, or gone. */
bool recall_threads(struct recall *recall, enum order order);

/** Lets the threads go. */
void recall_end(struct recall *recall);
