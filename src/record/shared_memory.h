// Memory to share with traced programs: a head, and then as many equal parts as can be had. It is a
// System V segment, because that needs no descriptor in the program and ignores file size limits.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct shared_memory {
	size_t head_bytes, part_bytes;
	uint32_t least, count; // of parts: the most that are wanted, and then how many there are

	void *start; // for shmdt(); the segment vanishes with its last user
	int id;
};

int shared_memory_open(struct shared_memory *memory, struct ptsight_error *error);

/** What tells the programs whether the recorder is dead, or stopped. It must not be moved. */
struct life_sign {
	// A robust futex. While it is held, it takes the place of the thread's own list of those.
	struct robust_list_head head, *previous_head;
	struct robust_list entry;

	uint32_t *pulse; // NULL unless `thread` runs
	pthread_t thread;
	sem_t ending;
};

/** Puts the thread's id in @word, where the kernel replaces it by FUTEX_OWNER_DIED at its death. */
void life_sign_hold(struct life_sign *sign, uint32_t *word);

/**
 * Changes @pulse five times a second from another thread, so that it stands still only while the
 * process is stopped, and not while that is busy or waits for its disk. A pulse of 0 is none.
 */
void life_sign_beat(struct life_sign *sign, uint32_t *pulse);

void life_sign_drop(struct life_sign *sign);
