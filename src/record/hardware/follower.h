// The events that follow one thread from CPU to CPU, and that nobody reads while it runs.
#pragma once

#include "record/hardware/plan.h"
#include "record/sideband.h"

struct follower {
	struct events packets;
	// With a ring of its own: each turn of the thread leaves a record in that of the packets.
	struct events sideband;
};

/** Starts to trace @tid, by a plan_make_for_thread(). After a failure nothing is open. */
int follower_open(struct follower *follower, const struct plan *plan, pid_t tid, size_t ring_bytes,
		  struct ptsight_error *error);
void follower_close(struct follower *follower);

static inline const struct ring *follower_ring(const struct follower *follower)
{
	return &follower->packets.channels.items[0].ring;
}

/** Sends the names, execs and mappings that the thread has made since the last time. */
int follower_drain(struct follower *follower, const struct plan *plan, struct sideband *sideband,
		   struct ptsight_error *error);

/** Copies the whole ring of packets, the oldest byte first. What was never written is padding. */
void follower_copy(const struct follower *follower, uint8_t *out);
