// A feed takes a stream's flow from a producer that has its outcomes and targets at hand. That
// appends those to the batch itself, and writes packets only for the rest.
#pragma once

#include <pthread.h>

#include "packet/tokenise.h"

// A batch is drained at these sizes, while it still fits the caches. It has room for more.
#define FEED_OUTCOMES (4 * WINDOW_BYTES)
#define FEED_TOKENS (WINDOW_BYTES / 2)

#define MAX_LANES 128

struct feed {
	// The producer sets these two before it opens the feed. Several can be open at once, if
	// each has a lane of its own and all have one lock, which the producer does not hold.
	unsigned lane;
	pthread_mutex_t *lock; // or NULL

	struct batch batch;
	struct tokeniser *tokeniser;
	/** Decodes the batch, and begins the next. */
	void (*drain)(struct feed *feed);
	void *context;
	uint64_t bytes; // of its own input, that the producer has put in
};

static inline void feed_make_room(struct feed *feed)
{
	if (feed->batch.outcome_count >= FEED_OUTCOMES ||
	    MAX(feed->batch.token_count, feed->batch.stamp_count) >= FEED_TOKENS)
		feed->drain(feed);
}

/** Appends whole packets, which WINDOW_SLACK_BYTES of readable memory follow. */
static inline void feed_packets(struct feed *feed, const uint8_t *bytes, size_t size)
{
	for (size_t used = 1; size && used; bytes += used, size -= used) {
		feed_make_room(feed);
		used = tokenise(feed->tokeniser, bytes, MIN(size, WINDOW_BYTES / 4), &feed->batch);
	}
}
