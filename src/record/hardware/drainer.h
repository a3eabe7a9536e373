// A thread that empties the rings into a queue, so that they never wait for a slow sink. It also
// gets PT going again where the kernel has stopped it. It parses nothing and calls no sink.
#pragma once

#include <pthread.h>

#include "record/hardware/events.h"

#define NO_CUT UINT64_MAX

/** What the rings of one channel held at one look. */
struct batch {
	struct batch *next;
	size_t channel;
	uint64_t cut; // where in the packets tracing stopped, maybe beyond these; or NO_CUT
	bool were_records_full;
	size_t record_bytes, packet_bytes;
	uint8_t bytes[]; // whole records, and then the packets
};

/** All zeros is a drainer that is not running. Its functions are for the thread that starts it. */
struct drainer {
	struct events *events; // they stay open and in place while it runs; NULL if it does not
	pthread_t thread;
	int news_fd, stop_fd; // eventfds: to the owner, and from it

	// The lock guards what follows, the rings' tails, and the switching of the leads.
	pthread_mutex_t lock;
	struct outlet *outlets; // one for each channel
	struct batch *first, **end;
	size_t queued_batches, queued_bytes;
	bool is_on; // the leads are meant to be
	bool has_seen_end, has_failed, must_stop;
};

/** @is_on tells whether the leads are on, or will come on by themselves. */
int drainer_start(struct drainer *drainer, struct events *events, bool is_on,
		  struct ptsight_error *error);

/** Ends the thread, if there is one, and drops what is queued. */
void drainer_stop(struct drainer *drainer);

/** Switches all leads. Nothing else may while the drainer runs, or that could undo it. */
void drainer_switch(struct drainer *drainer, bool on);

/** Returns a descriptor that is readable if there is news since drainer_collect(), or -1. */
static inline int drainer_news_fd(const struct drainer *drainer)
{
	return drainer->events ? drainer->news_fd : -1;
}

/** Empties the rings now, and stores how many batches must be taken to have all up to now. */
int drainer_collect(struct drainer *drainer, size_t *count, struct ptsight_error *error);

/** Returns the oldest batch, of which there must be one, for the caller to free. */
struct batch *drainer_take(struct drainer *drainer);

/** Tells whether the kernel has said that the events have no thread left to follow. */
bool drainer_has_seen_end(struct drainer *drainer);
