// Shards: the range profiles of a share of one trace, in a file. docs/format.md has the layout.
#pragma once

#include <stdio.h>

#include "base/progress.h"
#include "session/parallel/range_worker.h"
#include "session/parallel/replay.h"

#define SHARD_MAGIC "PTSHARD\n"
#define MAX_SHARDS 65536

struct shard_header {
	char magic[8];
	uint64_t version; // of ptsight and of its range profiles
	uint64_t trace;	  // a fingerprint of its packets
	uint64_t code;	  // and one of the files that were found for it
	uint64_t watches; // likewise, or 0
	uint64_t unit;
	uint32_t number, count; // from 1
	uint32_t needs;
	uint32_t analyses[MAX_ANALYSES + 1]; // the analysis_key() of each that it has partials of
	char path[PATH_MAX], typed_path[PATH_MAX]; // of the trace, or empty
};

/** A @unit of 0 suits the trace's size. */
struct shard_choice {
	uint32_t number, count;
	uint64_t unit;
};

/** It may stop early, and succeed, once a write has failed. */
int shard_write(struct range_worker *worker, struct shard_choice choice,
		const struct progress_sink *progress, FILE *out, struct ptsight_error *error);

struct shard_file {
	const char *path;
	struct shard_header header;
};

/** Before each range profile. The last one has a size of 0. */
struct range_profile_head {
	uint64_t start, size, packed_size;
	uint32_t stream;
	uint32_t check; // CRC-32 of the rest of this and of the packed range profile; in the last,
			// of the header
};

/** Where a range profile is. */
struct stored_range_profile {
	const char *path;
	uint64_t offset;
	struct range_profile_head head;
};

/** All zeros is empty. */
struct shards {
	VECTOR(struct shard_file) files;
	VECTOR(struct stored_range_profile) range_profiles;
	struct map indexes; // from 1, by key_of_pair(stream, units)
};

bool shard_is_at(const char *path);

/** Adds the shard at @path, which must last. Fails if it is repeated, or does not go with the
 * first. */
int shards_add(struct shards *shards, const char *path, struct ptsight_error *error);

/** Fails unless all are there, and have what @worker's options ask for, and are of its trace. */
int shards_check(const struct shards *shards, const struct range_worker *worker,
		 struct ptsight_error *error);

/** Returns where the first shard found its trace: as it was typed, if that still leads there. */
const char *shards_trace_path(const struct shards *shards);

struct range_profile_supply shards_supply(struct shards *shards);

void shards_fini(struct shards *shards);

DEFINE_AUTO_FINI(shards, shards_fini)
