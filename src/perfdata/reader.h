// Reading a perf.data file as records.
//
// The software recorder's files are in order, so one pass is enough, and a pipe will do; in a
// file, the names of generated code are read first. Any other file is read once for what it is,
// once for its sideband and the places of its packets, and, after a RECORD_ROUND, once more for its
// samples.
#pragma once

#include "perfdata/file.h"
#include "perfdata/frames.h"
#include "perfdata/parse.h"

enum reader_pass {
	PASS_HEADER,
	PASS_COMMAND,
	PASS_NAMES,
	PASS_SIDEBAND,
	PASS_SAMPLES,
	PASS_DONE,
};

struct reader {
	struct perf_file file;
	struct setup setup;
	uint64_t latest_sample_ns, last_round_ns; // now, and at the last FINISHED_ROUND
	const char *backend; // as in a report, or NULL if the file has neither PT nor branch stacks
	uint64_t version;    // of the format, or 0 if ptsight did not write the file
	uint32_t other_trace; // the kind of an AUXTRACE_INFO that is not Intel PT's, or 0

	enum reader_pass pass;
	bool has_read_names; // of generated code, ahead of their places in the file
	bool streams;	     // one pass gives everything, packets included
	struct record trace; // of an ordered file: the AUXTRACE record whose bytes are being read
	uint64_t trace_left;
	struct open_frame frame; // likewise, of a compressed one
};

/** Learns what @input holds. With @must_seek even an ordered file gives only the places of its
 * packets. Always call reader_fini(). */
int reader_init(struct reader *reader, struct input *input, bool must_seek,
		struct ptsight_error *error);
void reader_fini(struct reader *reader);

/**
 * Reads the next record, which lasts until the next call. Returns 1, or 0 at the end. Damage is a
 * RECORD_LOST, not an error.
 */
int reader_next(struct reader *reader, struct record *record, struct ptsight_error *error);

/** Parses one raw record. For an AUXTRACE, the packets are its tail. */
enum parsed reader_parse(const struct reader *reader, const struct raw_record *raw,
			 struct record *record);

/** Turns a parsed sample into the RECORD_TRACE of the snapshot that it holds. */
void reader_take_sampled_packets(const struct reader *reader, const struct raw_record *raw,
				 struct record *record);

// setup.c

/** Fills in the fields up to `other_trace`, from a pass over as much of the file as that takes. */
int reader_find_setup(struct reader *reader, struct ptsight_error *error);

/** Tells whether the available bytes of @input start a file that is in order. */
bool reader_is_ordered(const struct input *input);
