// Events as a trace stores them, whichever transport brought them.
//
// A RECORD_EVENTS holds some of one stream, in which time never goes back. Streams are merged by
// time as they are read. An id's definition may come in any stream, even after its first use.
#pragma once

#include <ptsight/tracepoint_format.h>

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

int event_batch_flush(struct event_batch *batch, struct ptsight_error *error);

static inline void auto_event_batch(struct event_batch *batch)
{
	vector_fini(&batch->bytes);
}
