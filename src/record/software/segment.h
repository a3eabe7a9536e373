// The recorder's side of the memory that it shares with traced threads.
#pragma once

#include <sys/types.h>

#include "base/map.h"
#include "record/shared_memory.h"
#include "record/software/protocol.h"

struct shared_segment {
	struct shmem *shmem; // NULL if it is not open
	struct shared_memory memory;
	uint32_t slot_count;
	struct life_sign life;
	struct map bounds_by_mapping; // see bounds.h
	uint32_t bounds_words;	      // that are in use
};

/**
 * Creates the segment, for the process @pid and its children. It vanishes with its last user, and
 * tells them if this thread dies.
 */
int segment_open(struct shared_segment *segment, pid_t pid, bool is_timed,
		 struct ptsight_error *error);
void segment_close(struct shared_segment *segment);

/** Lets the thread @tid attach, whatever user it now runs as. Only root can, or needs to. */
void segment_admit(const struct shared_segment *segment, pid_t tid);

/** Sends a segment that is a file through the socket @fd of the process @pid. */
bool segment_send(const struct shared_segment *segment, pid_t pid, int fd);

/** Fails if @tid cannot have the segment, as that is System V's. */
int segment_check_reach(const struct shared_segment *segment, pid_t tid,
			struct ptsight_error *error);

/** Sleeps unless the doorbell has been rung since it read @rings. Returns whether it timed out. */
bool segment_sleep(const struct shared_segment *segment, uint32_t rings, uint64_t timeout_ns);

/** Wakes the thread of @slot if it waits for one of the recorder's words. */
void slot_wake(struct slot *slot);

/** Answers the request of the thread of @slot. */
void slot_answer(struct slot *slot, bool yes);

/** Makes a slot whose thread is gone fit for another. */
void slot_recycle(struct slot *slot);
