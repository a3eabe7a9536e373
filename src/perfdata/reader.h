// Reading a perf.data file, front to back, as records.
#pragma once

#include "base/input.h"
#include "perfdata/record.h"

struct reader {
	struct input *input;
	uint64_t data_end; // a file offset
	struct setup setup;
	bool has_pt;
	bool header_sent;

	// The AUXTRACE record whose bytes are being read.
	struct record trace;
	uint64_t trace_left;
};

/** Tells whether the available bytes of @input start a perf.data file. */
bool reader_recognises(const struct input *input);

/** Reads the file's head, and leaves @input at the first record. */
int reader_init(struct reader *reader, struct input *input, struct ptsight_error *error);

/**
 * Reads the next record, which lasts until the next call. Returns 1, or 0 at the end. Damage is a
 * RECORD_LOST, not an error.
 */
int reader_next(struct reader *reader, struct record *record, struct ptsight_error *error);
