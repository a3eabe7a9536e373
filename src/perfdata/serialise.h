// The bytes of each part of the perf.data files that ptsight writes.
#pragma once

#include "perfdata/format.h"
#include "perfdata/record.h"

/** A growing buffer that remembers running out of memory. */
struct bytes {
	VECTOR(uint8_t) data;
	bool failed;
};

/** What is gathered for the end of the file. */
struct features {
	struct bytes build_ids;
	struct bytes index; // of the packets of a recording per CPU
	uint32_t cpu_count;
};

/** Appends the file's header, with no data and no features yet, and its one event. */
void serialise_head(struct bytes *out, const struct setup *setup);

/** Appends @record. For RECORD_TRACE the packets must follow, padded to 8 bytes. */
void serialise_record(struct bytes *out, const struct setup *setup, const struct record *record);

/** Adds the build ID of a RECORD_MAP. */
void serialise_build_id(struct features *features, const struct record *record);

/** Adds a RECORD_TRACE of a CPU, which stands at @offset in the file. */
void serialise_index(struct features *features, const struct record *record, uint64_t offset);

/** Appends the table and bodies of the features, to stand at @offset. Returns the feature bits. */
uint64_t serialise_features(struct bytes *out, uint64_t offset, const struct setup *setup,
			    const struct features *features);
