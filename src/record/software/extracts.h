// The recorder's part in sharing translations: see shared_code.h.
#pragma once

#include <sys/stat.h>

#include "record/software/segment.h"

/** All zeros has none. */
struct extracts {
	int fds[SHARED_FILES];
	uint64_t bytes[SHARED_FILES], all_bytes;
};

/** Returns the key of a mapping of the file with @status. */
uint64_t extracts_key(const struct stat *status, uint64_t offset, uint64_t size);

/** Takes the extract that the thread @tid offers in @slot. Returns false if it does not. */
bool extracts_take(struct extracts *extracts, struct shmem *shmem, const struct slot *slot,
		   pid_t tid);

/** Others will run the code, so only processes with the rights of the caller share it. */
bool extracts_trust(pid_t tid);

void extracts_fini(struct extracts *extracts);
