// Dividing the decoding of a session among other threads or machines.
#pragma once

#include "session/parallel/shard.h"
#include "session/session.h"

/** As session_read_all(), with the help of other cores where that pays. */
int session_read_with_pool(struct session *session, struct summary *summary,
			   struct ptsight_error *error);

/** Likewise, with the help of @shards instead. */
int session_read_shards(struct session *session, struct shards *shards, struct summary *summary,
			struct ptsight_error *error);

/**
 * Opens @worker on the input of @session, which has not been opened, to make a shard. The worker
 * points into @watches, which the caller frees after it.
 */
int session_open_worker(const struct session *session, struct names *watches,
			struct range_worker *worker, struct ptsight_error *error);
