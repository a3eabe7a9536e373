// The kernel's own records, as they stand in its rings and in perf.data files.
#pragma once

#include <linux/perf_event.h>

#include "perfdata/record.h"

enum parsed {
	PARSED,
	SKIPPED, // it says nothing that a record has a place for
	DAMAGED
};

/**
 * Parses the record at @bytes, of an event with @attr. As many bytes as its header says must be
 * there, and @record points into them.
 */
enum parsed parse_kernel_record(const struct perf_event_attr *attr, const uint8_t *bytes,
				struct record *record);

/** Returns the id of the event that a record belongs to, if all events put it where @attr does. */
bool parse_event_id(const struct perf_event_attr *attr, const uint8_t *bytes, uint64_t *id);
