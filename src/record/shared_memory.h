// Memory to share with traced programs: a head, and then as many equal parts as can be had. It is a
// System V segment, because that needs no descriptor in the program and ignores file size limits.
#pragma once

#include <linux/futex.h>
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

/** A robust futex. While it is held, it takes the place of the thread's own list of those. */
struct life_sign {
	struct robust_list_head head, *previous_head;
	struct robust_list entry;
};

/** Puts the thread's id in @word, where the kernel replaces it by FUTEX_OWNER_DIED at its death. */
void life_sign_hold(struct life_sign *sign, uint32_t *word);
void life_sign_drop(const struct life_sign *sign);
