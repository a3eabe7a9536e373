// The bytes of each part of the perf.data files that ptsight writes.
#pragma once

#include "perfdata/format.h"
#include "perfdata/record.h"

/** A growing buffer that remembers running out of memory. */
struct bytes {
	VECTOR(uint8_t) data;
	bool failed;
};

/** Appends the file's header, with no data and no features yet, and its one event. */
void serialise_head(struct bytes *out);

/** Appends @record. For RECORD_TRACE the packets must follow, padded to 8 bytes. */
void serialise_record(struct bytes *out, const struct record *record);

/** Appends the entry of the build-ID feature for a RECORD_MAP. */
void serialise_build_id(struct bytes *out, const struct record *record);

/** Appends the table and bodies of the features, to stand at @offset. Returns the feature bits. */
uint64_t serialise_features(struct bytes *out, uint64_t offset, const struct bytes *build_ids);
