// Any perf.data file, at the level of its container: the head, the features, and the raw records,
// whether it is a file or a pipe's content, and compressed or not.
#pragma once

#include <linux/perf_event.h>

#include "base/arena.h"
#include "base/cursor.h"
#include "base/input.h"
#include "base/map.h"
#include "image/image.h"

#define LARGEST_RECORD_BYTES 65536
#define MAX_RECORD_TYPE 255 // a higher one is damage

struct perf_event {
	struct perf_event_attr attr;
	const char *name; // or NULL
};

struct recorded_file {
	const char *path;
	struct identity identity;
};

/** What a file says about its recording. A string that it lacks is NULL. */
struct perf_facts {
	VECTOR(struct perf_event) events;
	struct map events_by_id;
	VECTOR(struct recorded_file) files;
	struct map files_by_path; // from its hash to an index
	const char *hostname, *release, *version, *arch, *cpu_name, *cpuid, *command;
	bool has_parts; // its records lie in further files
	struct arena strings;
};

struct raw_record {
	struct perf_event_header header; // the type is 0 where damage was skipped
	const uint8_t *bytes;		 // with the header; they last until the next record is read
	uint64_t offset;		 // in the file
	bool was_compressed;
	uint64_t tail_bytes; // that follow in the file, beyond the header's size
};

static inline struct cursor raw_record_body(const struct raw_record *record)
{
	return cursor_of(record->bytes + sizeof(record->header),
			 record->header.size - sizeof(record->header));
}

struct perf_file {
	struct input *input;
	struct perf_facts facts;
	bool is_pipe;
	bool is_own; // ptsight wrote it, so that a record of another type is damage
	bool is_cut; // it has ended within a record, or before its header says
	uint64_t data_start, data_end;
	uint64_t names_offset; // of ptsight's first name of generated code, if it can seek there;
			       // or 0
	uint64_t next_offset;
	struct unpacker *unpacker;
};

/** Tells whether the available bytes of @input start a perf.data file, in either byte order. */
bool perf_file_recognises(const struct input *input);

/** Reads the head, and the features if @input can seek. Always call perf_file_fini(). */
int perf_file_init(struct perf_file *file, struct input *input, struct ptsight_error *error);
void perf_file_fini(struct perf_file *file);

/** Returns 1, or 0 at the end. It leaves the input at the record's tail, which may be read. */
int perf_file_next(struct perf_file *file, struct raw_record *record, struct ptsight_error *error);

/** Goes back to the first record. */
void perf_file_rewind(struct perf_file *file);

/** Goes to the record at @offset, which was not compressed. */
void perf_file_seek(struct perf_file *file, uint64_t offset);

/** Returns the name of a type of record, without PERF_RECORD_, or NULL. */
const char *record_type_name(uint32_t type);

// facts.c

/** Adds the event of @attr, with the 64-bit @ids. Like the next two, false without memory. */
bool facts_add_event(struct perf_facts *facts, struct cursor attr, struct cursor ids);

bool facts_add_feature(struct perf_facts *facts, uint64_t feature, struct cursor body);

/** Takes what a pipe says in @record that a file says in its head. */
bool facts_add_record(struct perf_facts *facts, const struct raw_record *record);

/** Returns the attributes of the event that a record of the kernel's belongs to. */
const struct perf_event_attr *facts_attr_of(const struct perf_facts *facts, const uint8_t *record);

/** Returns the build ID that the file gives for the code at @path, or NULL. */
const struct identity *facts_identity_of(const struct perf_facts *facts, const char *path);

void facts_fini(struct perf_facts *facts);
