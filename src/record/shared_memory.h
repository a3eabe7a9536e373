// Memory to share with traced programs: a head, and then as many equal parts as can be had. A
// System V segment needs no descriptor in the program and ignores limits on the size of files, but
// only a file can be handed into another IPC namespace.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct shared_memory {
	size_t head_bytes, part_bytes;
	uint32_t least, count; // of parts: the most that are wanted, and then how many there are

	bool may_be_file; // and then whether it is
	int fd;		  // of that

	void *start; // it vanishes with its last user
	int id;	     // of a file, its inode
};

#define SHARED_FILE_NAME "ptsight-logs"

int shared_memory_open(struct shared_memory *memory, struct ptsight_error *error);
void shared_memory_close(const struct shared_memory *memory);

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
