// Packing events into records.
#include "event/event.h"

int event_batch_add(struct event_batch *batch, const struct stored_event *event,
		    const void *payload, struct ptsight_error *error)
{
	size_t size = stored_event_bytes(event->size);
	if (unlikely(batch->bytes.count + size > MAX_RECORD_BYTES))
		TRY(event_batch_flush(batch, error));
	TRY_MEMORY(vector_reserve(&batch->bytes, batch->bytes.count + size), error);
	uint8_t *at = batch->bytes.items + batch->bytes.count;
	memset(at + size - 8, 0, 8);
	memcpy(at, event, sizeof(*event));
	if (event->size)
		memcpy(at + sizeof(*event), payload, event->size);
	batch->bytes.count += size;
	return 0;
}

int event_batch_flush(struct event_batch *batch, struct ptsight_error *error)
{
	struct record record = { RECORD_EVENTS, .bytes = batch->bytes.items,
				 .size = batch->bytes.count,
				 .events = { batch->stream, batch->ticks_per_ns } };
	batch->bytes.count = 0;
	return record.size ? sink_take(&batch->sink, &record, error) : 0;
}
