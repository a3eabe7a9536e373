// The one currency between recorders, trace files and decoders: perf's records, parsed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "image/image.h"

#define MAX_RECORD_BYTES 60000 // but for RECORD_TRACE
#define ANONYMOUS_PATH "//anon"
#define VDSO_PATH "[vdso]"

enum record_kind {
	RECORD_HEADER,	 // text: the back end; `clock`. It comes first
	RECORD_COMMAND,	 // text: the command line, for people to read
	RECORD_EXEC,	 // text: the name of the program that replaces the process's memory
	RECORD_NAME,	 // text: the thread's new name
	RECORD_FORK,	 // a new thread or process; `parent`
	RECORD_SHARE,	 // the process just forked uses the memory of `parent`
	RECORD_EXIT,	 // the thread has ended, and all of its trace has come
	RECORD_MAP,	 // text: the path; `map`
	RECORD_CHANGING, // `map`: from now on this range takes its bytes from RECORD_CODE
	RECORD_CODE,	 // bytes: what is now at `map.start`
	RECORD_IMAGE,	 // bytes: a `piece` of the file that the next RECORD_MAP names
	RECORD_TRACE,	 // bytes: PT packets; `trace`
	RECORD_LOST,	 // text: why some of the recording is missing here
	RECORD_END,	 // `end`. A recording without one was cut short
};

/** Turns a TSC into nanoseconds: zero + (tsc * multiplier >> shift). */
struct tsc_clock {
	uint64_t zero;
	uint64_t multiplier; // 0 if the rate is unknown
	uint32_t shift;
};

enum end_reason {
	END_WHOLE,
	END_SIZE_LIMIT,
	END_DISK_FULL,
	END_STOPPED,	   // while the program still ran
	END_CHILDREN_LEFT, // the program is whole, but processes that it started run on
};

struct record {
	enum record_kind kind;
	uint32_t pid, tid;
	uint64_t time_ns;
	const char *text;
	const uint8_t *bytes;
	size_t size;
	union {
		struct tsc_clock clock;
		struct {
			uint32_t pid, tid;
		} parent;
		struct {
			uint64_t start, size, file_offset;
			struct identity identity;
		} map;
		struct {
			uint32_t stream;    // one for each thread and program
			uint64_t offset;    // of these bytes in the stream
			uint64_t reference; // a whole TSC near them
		} trace;
		struct {
			uint64_t offset, whole_size;
		} piece;
		struct {
			enum end_reason reason;
		} end;
	};
};

/** A consumer of records. What a record points at lasts only for the call. */
struct sink {
	int (*take)(void *context, const struct record *record, struct ptsight_error *error);
	void *context;
};

static inline int sink_take(const struct sink *sink, const struct record *record,
			    struct ptsight_error *error)
{
	return sink->take(sink->context, record, error);
}
