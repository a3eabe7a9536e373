// Consumers: threads that read the logs of several busy threads at once, one for each CPU at most.
//
// They work only within a round, after its notes, and the recorder's own thread is the first of
// them. So sideband never changes under them, and the sink needs just one lock.
#pragma once

#include <pthread.h>

#include "record/software/stream.h"

struct consumer {
	struct consumers *all;
	pthread_t thread;
	unsigned lane; // see flow/graph.h
};

/** All zeros has no threads. */
struct consumers {
	unsigned most, started; // beside the first
	struct consumer each[MAX_LANES];
	pthread_mutex_t sink_lock, lock;
	pthread_cond_t has_work, has_finished;

	// The work at hand, under `lock`.
	VECTOR(struct stream *) waiting;
	unsigned wanted, working;
	bool are_dismissed;
	const struct sink *sink;
	struct ptsight_error failure; // if its code is not 0
};

/**
 * Reads the logs of those of the @count @streams that have much to read, if there are several.
 * Returns 1 if it did.
 */
int consumers_read(struct consumers *all, struct stream *const *streams, size_t count,
		   const struct sink *sink, struct ptsight_error *error);

void consumers_fini(struct consumers *all);
