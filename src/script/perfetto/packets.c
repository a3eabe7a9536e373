// The field numbers are those of protos/perfetto/trace/ in Perfetto's source.
#include "script/perfetto/packets.h"

#define SEQUENCE_ID 1

enum {
	TRACE_PACKET = 1,

	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE_ID = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_INTERNED_DATA = 12,
	PACKET_SEQUENCE_FLAGS = 13,
	PACKET_TRACK_DESCRIPTOR = 60,
	PACKET_IS_FIRST = 87,

	SEQUENCE_STATE_CLEARED = 1,
	SEQUENCE_NEEDS_STATE = 2,

	TRACK_UUID = 1,
	TRACK_NAME = 2,
	TRACK_PROCESS = 3,
	TRACK_THREAD = 4,
	TRACK_PARENT = 5,
	TRACK_COUNTER = 8,
	TRACK_SIBLING_MERGE = 15,
	SIBLING_MERGE_NONE = 2,

	TASK_PID = 1, // in the descriptors of both a process and a thread
	THREAD_TID = 2,
	THREAD_NAME = 5,
	PROCESS_NAME = 6,

	TRACK_EVENT_CATEGORY_ID = 3,
	TRACK_EVENT_ARGUMENT = 4,
	TRACK_EVENT_TYPE = 9,
	TRACK_EVENT_NAME_ID = 10,
	TRACK_EVENT_TRACK = 11,
	TRACK_EVENT_DOUBLE_VALUE = 44,

	ARGUMENT_NAME_ID = 1,

	INTERNED_ID = 1,
	INTERNED_TEXT = 2,
};

/** The fields of InternedData. */
static const uint32_t table_fields[STRING_TABLES] = {
	[TABLE_CATEGORIES] = 1,
	[TABLE_NAMES] = 2,
	[TABLE_ARGUMENT_NAMES] = 3,
	[TABLE_ARGUMENT_TEXTS] = 29,
};

static void put_sequence(struct protobuf *out, uint64_t flags)
{
	protobuf_varint(out, PACKET_SEQUENCE_ID, SEQUENCE_ID);
	protobuf_varint(out, PACKET_SEQUENCE_FLAGS, flags);
}

void packets_start(struct packets *packets)
{
	struct protobuf *out = &packets->out;
	size_t packet = protobuf_begin(out, TRACE_PACKET);
	put_sequence(out, SEQUENCE_STATE_CLEARED);
	protobuf_varint(out, PACKET_IS_FIRST, true);
	protobuf_end(out, packet);
	packets->first = UINT64_MAX;
}

static void put_task(struct protobuf *out, struct track track)
{
	size_t task = protobuf_begin(out, track.tid ? TRACK_THREAD : TRACK_PROCESS);
	protobuf_varint(out, TASK_PID, track.pid);
	if (track.tid)
		protobuf_varint(out, THREAD_TID, track.tid);
	if (track.name && *track.name)
		protobuf_text(out, track.tid ? THREAD_NAME : PROCESS_NAME, track.name);
	protobuf_end(out, task);
}

uint64_t packets_add_track(struct packets *packets, struct track track)
{
	struct protobuf *out = &packets->out;
	size_t packet = protobuf_begin(out, TRACE_PACKET);
	put_sequence(out, SEQUENCE_NEEDS_STATE);
	size_t descriptor = protobuf_begin(out, PACKET_TRACK_DESCRIPTOR);
	protobuf_varint(out, TRACK_UUID, ++packets->tracks);
	if (track.pid)
		put_task(out, track);
	else
		protobuf_text(out, TRACK_NAME, track.name);
	if (track.parent)
		protobuf_varint(out, TRACK_PARENT, track.parent);
	if (track.is_counter)
		protobuf_end(out, protobuf_begin(out, TRACK_COUNTER));
	else if (!track.pid) // or Perfetto would join tracks of the same name
		protobuf_varint(out, TRACK_SIBLING_MERGE, SIBLING_MERGE_NONE);
	protobuf_end(out, descriptor);
	protobuf_end(out, packet);
	return packets->tracks;
}

uint64_t packets_intern(struct packets *packets, enum string_table table, const char *text)
{
	struct protobuf *out = &packets->out;
	struct map *ids = &packets->tables[table];
	struct map_entry *entry = map_ensure(ids, hash_text(1, text, strlen(text)));
	out->failed |= !entry;
	if (!entry || entry->number)
		return entry ? entry->number : 0;
	entry->number = ids->count;

	size_t packet = protobuf_begin(out, TRACE_PACKET);
	put_sequence(out, SEQUENCE_NEEDS_STATE);
	size_t data = protobuf_begin(out, PACKET_INTERNED_DATA);
	size_t item = protobuf_begin(out, table_fields[table]);
	protobuf_varint(out, INTERNED_ID, entry->number);
	protobuf_text(out, INTERNED_TEXT, text);
	protobuf_end(out, item);
	protobuf_end(out, data);
	protobuf_end(out, packet);
	return entry->number;
}

void packets_open(struct packets *packets, enum track_event_type type, uint64_t track, uint64_t at)
{
	struct protobuf *event = &packets->event;
	packets->first = MIN(packets->first, at);
	packets->last = MAX(packets->last, at);
	protobuf_varint(event, PACKET_TIMESTAMP, at);
	put_sequence(event, SEQUENCE_NEEDS_STATE);
	packets->event_mark = protobuf_begin(event, PACKET_TRACK_EVENT);
	protobuf_varint(event, TRACK_EVENT_TYPE, type);
	protobuf_varint(event, TRACK_EVENT_TRACK, track);
}

void packets_name(struct packets *packets, const char *category, uint64_t name)
{
	protobuf_varint(&packets->event, TRACK_EVENT_CATEGORY_ID,
			packets_intern(packets, TABLE_CATEGORIES, category));
	protobuf_varint(&packets->event, TRACK_EVENT_NAME_ID, name);
}

void packets_value(struct packets *packets, double value)
{
	protobuf_double(&packets->event, TRACK_EVENT_DOUBLE_VALUE, value);
}

size_t packets_begin_argument(struct packets *packets, const char *name)
{
	size_t mark = protobuf_begin(&packets->event, TRACK_EVENT_ARGUMENT);
	protobuf_varint(&packets->event, ARGUMENT_NAME_ID,
			packets_intern(packets, TABLE_ARGUMENT_NAMES, name));
	return mark;
}

void packets_argument(struct packets *packets, const char *name, enum argument_field field,
		      uint64_t value)
{
	size_t mark = packets_begin_argument(packets, name);
	protobuf_varint(&packets->event, field, value);
	protobuf_end(&packets->event, mark);
}

bool packets_close(struct packets *packets)
{
	struct protobuf *event = &packets->event, *out = &packets->out;
	protobuf_end(event, packets->event_mark);
	protobuf_bytes(out, TRACE_PACKET, event->bytes.items, event->bytes.count);
	event->bytes.count = 0;
	out->failed |= event->failed;
	return protobuf_is_full(out) ? packets_flush(packets) : !out->failed;
}

bool packets_flush(struct packets *packets)
{
	return protobuf_flush(&packets->out, packets->file);
}

void packets_fini(struct packets *packets)
{
	auto_protobuf(&packets->out);
	auto_protobuf(&packets->event);
	for (size_t table = 0; table < STRING_TABLES; table++)
		map_fini(&packets->tables[table]);
}
