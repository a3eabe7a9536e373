// Threads that make range profiles ahead of the one that decodes the trace from its start.
#pragma once

#include "session/parallel/range_worker.h"
#include "session/parallel/replay.h"

struct pool;

/** Starts up to @workers threads. Returns NULL without memory. A worker that fails just stops. */
struct pool *pool_start(const struct range_profile_options *options, uint64_t unit,
			unsigned workers);

struct range_profile_supply pool_supply(struct pool *pool);

void pool_free(struct pool *pool);
DEFINE_AUTO(pool, pool_free)
