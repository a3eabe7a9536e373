// Decoding a whole stored trace: on several cores, or with shards that other machines have made.
#pragma once

#include "session/parallel/shard.h"
#include "cli/session_options.h"

/** As study_read_all(), with a progress bar and the help of other cores. */
int study_read_shared(struct study *study, struct summary *summary, struct ptsight_error *error);

/** Likewise, with the help of @shards instead. */
int study_read_shards(struct study *study, struct shards *shards, struct summary *summary,
		      struct ptsight_error *error);

/** Writes a shard of the study's input, which has not been opened, to @path or else to stdout. */
int study_write_shard(const struct study *study, struct shard_choice choice, const char *path,
		      struct ptsight_error *error);
