// Dividing the decoding of a session among other threads or machines. A progress may be all zeros.
#pragma once

#include "session/parallel/shard.h"
#include "session/session.h"

/** Only some counts add up from parts; the others follow the flow in order. */
bool session_can_divide(const struct session *session);

/** Fills in @options, which point into @texts for the @watches. */
int session_describe_range_profiles(const struct session *session, const struct watches *watches,
				    struct names *texts, struct range_profile_options *options,
				    struct ptsight_error *error);

/**
 * Decodes all of the input, and stores how many bytes the range profiles have spared the decoder.
 */
int session_read_range_profiles(struct session *session, struct range_profile_supply supply,
				struct shard_progress progress, uint64_t *spared_bytes,
				struct ptsight_error *error);

/** Summarises what has been decoded, after decoding it anew if the packets refute a file. */
int session_summarise_vetted(struct session *session, struct shard_progress progress,
			     struct summary *summary, struct ptsight_error *error);

/** As session_read_all(), with the help of other cores where that pays. */
int session_read_with_pool(struct session *session, struct shard_progress progress,
			   struct summary *summary, struct ptsight_error *error);
