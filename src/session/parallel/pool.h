// Threads that make digests ahead of the one that decodes the trace from its start.
#pragma once

#include "session/parallel/range_worker.h"
#include "session/parallel/replay.h"

struct crew;

/** Starts up to @workers threads. Returns NULL without memory. A worker that fails just stops. */
struct crew *crew_start(const struct digest_options *options, uint64_t unit, unsigned workers);

struct digest_supply crew_supply(struct crew *crew);

void crew_free(struct crew *crew);
DEFINE_AUTO(crew, crew_free)
