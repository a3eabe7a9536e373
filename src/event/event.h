// Events as a trace stores them, whichever transport brought them.
//
// A RECORD_EVENTS holds some of one stream, in which time never goes back. Streams are merged by
// time as they are read. An id's definition may come in any stream, even after its first use.
#pragma once

#include <ptsight/tracepoint_format.h>

#include "base/bytes.h"
#include "base/map.h"
#include "base/vector.h"
#include "perfdata/record.h"

#define NO_EVENT_CPU UINT16_MAX

/** The payload follows, padded to eight bytes. Part of the stored format. */
struct stored_event {
	uint32_t id; // an enum ptsight_id, or a definition's hash
	uint16_t size;
	uint16_t cpu;
	uint32_t pid, tid; // or NO_THREAD
	uint64_t time;	   // in ticks
};

static inline size_t stored_event_bytes(size_t payload_bytes)
{
	return sizeof(struct stored_event) + ALIGN_UP(payload_bytes, 8);
}

/** Gathers the events of one stream into records. Set the first three fields. */
struct event_batch {
	struct sink sink;
	uint32_t stream;
	uint32_t ticks_per_ns;
	VECTOR(uint8_t) bytes;
};

/** Adds @event, with `size` bytes of @payload, and sends a record when one is full. */
int event_batch_add(struct event_batch *batch, const struct stored_event *event,
		    const void *payload, struct ptsight_error *error);

/**
 * The same without a call, for a payload of whole words after which those of a point may be read.
 * Returns false, having done nothing, if the event is larger or the batch has no room.
 */
static inline bool event_batch_add_words(struct event_batch *batch, struct stored_event event,
					 const void *payload)
{
	const size_t most = PTSIGHT_MAX_WORDS * sizeof(uint64_t);
	if (event.size > most || event.size % sizeof(uint64_t) ||
	    batch->bytes.count + sizeof(event) + most >
		    MIN(batch->bytes.capacity, MAX_RECORD_BYTES))
		return false;
	uint8_t *at = batch->bytes.items + batch->bytes.count;
	store_u64(at, event.id | (uint64_t)event.size << 32 | (uint64_t)event.cpu << 48);
	store_u64(at + offsetof(struct stored_event, pid), key_of_pair(event.tid, event.pid));
	store_u64(at + offsetof(struct stored_event, time), event.time);
	memcpy(at + sizeof(event), payload, most);
	batch->bytes.count += sizeof(event) + event.size;
	return true;
}

int event_batch_flush(struct event_batch *batch, struct ptsight_error *error);

static inline void auto_event_batch(struct event_batch *batch)
{
	vector_fini(&batch->bytes);
}
