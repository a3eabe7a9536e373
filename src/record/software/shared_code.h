// How the processes of a run share translations. Freestanding.
//
// Once enough processes have translated the same parts of a file, one of them makes an *extract*
// as it exits: those translations, linked, and free of its own addresses. The recorder copies that
// to a sealed file, which later processes map privately. So no process can write to another's code.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/hash.h"
#include "base/macros.h"

#define SHARED_FILES 512
#define MAX_EXTRACT_BYTES (128ul << 20) // much of which is never touched
#define SETTLED_SECONDS 2

/** An executable mapping of a file, as all processes that have it know it. */
struct shared_file {
	_Atomic uint64_t key;	 // 0 if this entry is free
	_Atomic int32_t fd;	 // the recorder's, of the extract; or 0
	_Atomic uint32_t wasted; // translations that were made since that, and were not in it
};

/** Set before REQUEST_DONATE. */
struct donation {
	uint64_t start, size;
	uint32_t file; // an index
};

/** What tells one mapping of one version of a file from any other. */
struct file_stamp {
	uint64_t device, inode, size, change_seconds, change_ns;
	uint64_t offset, mapped_bytes;
};

/** Returns 0 for a file that is so new that it could change without a sign in its times. */
static inline uint64_t shared_code_key(struct file_stamp stamp, uint64_t now_seconds)
{
	const uint64_t words[] = { stamp.device,	 stamp.inode,	  stamp.size,
				   stamp.change_seconds, stamp.change_ns, stamp.offset,
				   stamp.mapped_bytes };
	uint64_t key = 0;
	for (unsigned i = 0; i < ARRAY_SIZE(words); i++)
		key = hash_mix(key, words[i]);
	return stamp.change_seconds + SETTLED_SECONDS < now_seconds ? key : 0;
}
