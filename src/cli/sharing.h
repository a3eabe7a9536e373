// Decoding a whole stored trace: on several cores, or with shards that other machines have made.
#pragma once

#include "cli/session_options.h"
#include "session/parallel/shard.h"

/** As session_read_all(), with a progress bar and the help of other cores. */
int session_read_shared(struct session *session, struct summary *summary,
			struct ptsight_error *error);

/** Likewise, with the help of @shards instead. */
int session_read_shards(struct session *session, struct shards *shards, struct summary *summary,
			struct ptsight_error *error);

/** Writes a shard of the session's input, which has not been opened, to @path or else to stdout. */
int session_write_shard(const struct session *session, struct shard_choice choice, const char *path,
			struct ptsight_error *error);
