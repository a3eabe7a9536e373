// Dividing the decoding of a study among other threads or machines. A progress may be all zeros.
#pragma once

#include "session/parallel/shard.h"
#include "session/session.h"

/** Only some counts add up from parts; the others follow the flow in order. */
bool study_can_divide(const struct study *study);

/** Fills in @options, which point into @texts for the @watches. */
int study_describe_digests(const struct study *study, const struct watches *watches,
			   struct names *texts, struct digest_options *options,
			   struct ptsight_error *error);

/** Decodes all of the input, and stores how many bytes the digests have spared the decoder. */
int study_read_digests(struct study *study, struct digest_supply supply,
		       struct shard_progress progress, uint64_t *spared_bytes,
		       struct ptsight_error *error);

/** Summarises what has been decoded, after decoding it anew if the packets refute a file. */
int study_summarise_vetted(struct study *study, struct shard_progress progress,
			   struct summary *summary, struct ptsight_error *error);

/** As study_read_all(), with the help of other cores where that pays. */
int study_read_with_crew(struct study *study, struct shard_progress progress,
			 struct summary *summary, struct ptsight_error *error);
