// The packets of a Perfetto trace: tracks, and events on them with arguments. All are of one
// sequence, which names each string once.
//
// Perfetto sorts events by time, and keeps the file's order where that is the same.
#pragma once

#include "base/map.h"
#include "render/export/protobuf.h"

/** TrackEvent.Type. */
enum track_event_type {
	TYPE_SLICE_BEGIN = 1,
	TYPE_SLICE_END = 2,
	TYPE_INSTANT = 3,
	TYPE_COUNTER = 4,
};

enum string_table {
	TABLE_CATEGORIES,
	TABLE_NAMES,
	TABLE_ARGUMENT_NAMES,
	TABLE_ARGUMENT_TEXTS,
	STRING_TABLES,
};

/** The fields of DebugAnnotation. */
enum argument_field {
	ARGUMENT_BOOL = 2,
	ARGUMENT_UNSIGNED = 3,
	ARGUMENT_SIGNED = 4,
	ARGUMENT_DOUBLE = 5,
	ARGUMENT_TEXT = 6,
	ARGUMENT_POINTER = 7,
	ARGUMENT_ITEM = 12,
	ARGUMENT_TEXT_ID = 17,
};

/** Set the first field, and call packets_start(). */
struct packets {
	FILE *file;
	struct protobuf out;
	struct protobuf event;		  // the packet at hand, which follows any new strings
	size_t event_mark;		  // of its TrackEvent
	struct map tables[STRING_TABLES]; // from a hash of the text to its id
	uint64_t tracks;
	uint64_t first, last; // of all events' times
};

struct track {
	const char *name;
	uint64_t parent; // or 0
	bool is_counter;
	uint32_t pid, tid; // 0 unless it is that of a process, or with both of a thread
};

void packets_start(struct packets *packets);

/** Returns the id of a new track. */
uint64_t packets_add_track(struct packets *packets, struct track track);

/** Returns the id of @text in @table. */
uint64_t packets_intern(struct packets *packets, enum string_table table, const char *text);

/** Starts an event, which the functions below add to. */
void packets_open(struct packets *packets, enum track_event_type type, uint64_t track, uint64_t at);

/** @name is an id of TABLE_NAMES. */
void packets_name(struct packets *packets, const char *category, uint64_t name);
void packets_value(struct packets *packets, double value);

/** Starts an argument, whose value goes into `event`. Returns the mark for protobuf_end(). */
size_t packets_begin_argument(struct packets *packets, const char *name);
void packets_argument(struct packets *packets, const char *name, enum argument_field field,
		      uint64_t value);

static inline void packets_count(struct packets *packets, const char *name, uint64_t count)
{
	packets_argument(packets, name, ARGUMENT_UNSIGNED, count);
}

/** Adds an argument whose text is likely to come again. */
static inline void packets_text(struct packets *packets, const char *name, const char *text)
{
	packets_argument(packets, name, ARGUMENT_TEXT_ID,
			 packets_intern(packets, TABLE_ARGUMENT_TEXTS, text));
}

/** Ends the event. Returns false if memory has run out, or a write has failed. */
bool packets_close(struct packets *packets);

/** Writes what has gathered; false likewise. */
bool packets_flush(struct packets *packets);

void packets_fini(struct packets *packets);
