// Reading one slot's rings.
#include "record/software/stream.h"

#include "base/clock.h"
#include "perfdata/frames.h"
#include "record/software/state.h"

#define FLUSH_BYTES (128ul << 10)
#define STEP_BYTES (64ul << 10) // of the log, between two looks at the sampler

static void copy_from_ring(void *to, const uint8_t *ring, uint32_t position, size_t size)
{
	size_t at = position % NOTE_RING_BYTES;
	size_t first = MIN(size, NOTE_RING_BYTES - at);
	memcpy(to, ring + at, first);
	memcpy((uint8_t *)to + first, ring, size - first);
}

static int report_broken(struct stream *stream, const struct sink *sink,
			 struct ptsight_error *error)
{
	if (stream->is_broken)
		return 0;
	stream->is_broken = true;
	struct record lost = { RECORD_LOST, stream->pid, stream->tid, monotonic_ns(),
			       .text = "the program overwrote the recorder's memory" };
	return sink_take(sink, &lost, error);
}

static int add_event(struct stream *stream, struct recorder *recorder, const struct note *note,
		     const char *payload, struct ptsight_error *error)
{
	struct software *soft = recorder->backend;
	struct stored_event event = { note->event_id, (uint16_t)note->payload_size,
				      NO_EVENT_CPU,   stream->pid,
				      stream->tid,    note->time_ns };
	return note->kind == NOTE_PROBE ? probes_take_note(&soft->probes, note, payload, event,
							   &stream->events, error)
					: event_batch_add(&stream->events, &event, payload, error);
}

static int add_time(struct stream *stream, const struct note *note, const void *payload,
		    struct ptsight_error *error)
{
	struct time_note time_note;
	if (note->payload_size != sizeof(time_note) || !stream->encoder.hints)
		return 0;
	memcpy(&time_note, payload, sizeof(time_note));
	return thread_time_add(&stream->time, note->time_ns, &time_note) ? 0
									 : fail_no_memory(error);
}

int stream_read_notes(struct stream *stream, struct recorder *recorder, struct ptsight_error *error)
{
	uint32_t head = stream->slot->note_head;
	// Samples come all the time, and are no reason to stay awake until they fill the ring.
	int count = head - stream->note_tail > NOTE_RING_BYTES / 8;
	bool has_notes = head != stream->note_tail;
	while (stream->note_tail != head) {
		struct note note;
		char payload[MAX_NOTE_PAYLOAD + 1];
		uint32_t waiting = head - stream->note_tail;
		copy_from_ring(&note, stream->memory, stream->note_tail, sizeof(note));
		size_t size = sizeof(note) + ALIGN_UP((size_t)note.payload_size, 8);
		if (waiting > NOTE_RING_BYTES || note.payload_size > MAX_NOTE_PAYLOAD ||
		    size > waiting) {
			stream->note_tail = head;
			TRY(report_broken(stream, &recorder->sideband.sink, error));
			break;
		}
		copy_from_ring(payload, stream->memory, stream->note_tail + (uint32_t)sizeof(note),
			       note.payload_size);
		payload[note.payload_size] = '\0';
		stream->note_tail += (uint32_t)size;

		if (note.kind == NOTE_START)
			stream->encoder.time_ns = note.time_ns;
		count += note.kind != NOTE_TIME;
		if (note.kind == NOTE_TIME)
			TRY(add_time(stream, &note, payload, error));
		else if (note.kind == NOTE_PROBLEM || note.kind == NOTE_UNTRACED)
			TRY(recorder_omit(recorder,
					  note.kind == NOTE_PROBLEM ? OMISSION_OTHER
								    : OMISSION_UNTRACED,
					  payload, error));
		else if (note.kind == NOTE_EVENT || note.kind == NOTE_PROBE)
			TRY(add_event(stream, recorder, &note, payload, error));
		else
			TRY(sideband_note(recorder, stream->slot,
					  (struct record){ .pid = stream->pid, .tid = stream->tid },
					  &note, payload, error));
	}
	if (has_notes) {
		stream->slot->note_tail = stream->note_tail;
		slot_wake(stream->slot);
	}
	TRY(event_batch_flush(&stream->events, error));
	return count;
}

int stream_flush(struct stream *stream, const struct sink *sink, struct ptsight_error *error)
{
	struct encoder *encoder = &stream->encoder;
	TRY(syscall_log_flush(&encoder->syscalls,
			      (struct record){ RECORD_SYSCALLS, stream->pid, stream->tid,
					       .events.stream = stream->number },
			      sink, error));
	if (!encoder->packets.count && !encoder->outcome_count)
		return 0;
	encoder_flush(encoder);
	if (encoder->failed)
		return fail_no_memory(error);

	struct record record = { RECORD_TRACE,
				 stream->pid,
				 stream->tid,
				 .bytes = encoder->packets.items,
				 .size = encoder->packets.count,
				 .trace = { stream->number, stream->offset, encoder->time_ns } };
	stream->offset += record.size;
	stream->sent_ns = monotonic_ns();
	encoder_clear(encoder);
	// The writer would do this too, but for one consumer at a time.
	AUTO(free)
	uint8_t *frame = stream->compresses
				 ? frame_make(record.bytes, record.size, &record.trace.frame_size)
				 : NULL;
	record.trace.frame = frame;
	return sink_take(sink, &record, error);
}

struct chunk {
	const uint8_t *bytes;
	size_t size;
};

static struct chunk chunk_at(const struct stream *stream, uint64_t position)
{
	size_t start = stream->slot->chunks[position / LOG_CHUNK_STRIDE % LOG_CHUNKS].start %
		       (LOG_CHUNKS * LOG_CHUNK_STRIDE);
	return (struct chunk){ slot_log(stream->memory) + start,
			       LOG_CHUNK_BYTES - MIN(start % LOG_CHUNK_STRIDE, LOG_CHUNK_BYTES) };
}

/** Returns where the last entry from @at on starts. */
static size_t find_last_entry(struct chunk chunk, size_t at)
{
	const volatile uint8_t *bytes = chunk.bytes;
	size_t last = at;
	for (uint8_t kind; at < chunk.size && (kind = bytes[at]) <= LOG_HINT;) {
		last = at;
		at += kind <= LOG_TAKEN ? 1 : log_entry_bytes(kind);
	}
	return last;
}

void stream_look_ahead(struct stream *stream)
{
	// A signal can make the thread replace its last entry, and so lead one walk astray. If it
	// has gone on to a later chunk meanwhile, the two walks end in the same place all the same.
	struct chunk chunk = chunk_at(stream, stream->log_head);
	size_t start = stream->log_head % LOG_CHUNK_STRIDE;
	size_t last = find_last_entry(chunk, start);
	if (last == find_last_entry(chunk, start))
		stream->log_head += last - start;
}

/** Encodes the chunk at the tail up to @end. Returns false if the entries stop short of that. */
static bool encode_up_to(struct stream *stream, size_t end)
{
	size_t start = stream->log_tail % LOG_CHUNK_STRIDE;
	struct chunk chunk = chunk_at(stream, stream->log_tail);
	if (stream->is_broken || end > chunk.size || start > end)
		return false;
	uint64_t base = stream->log_tail - start;
	for (;;) {
		uint64_t note = MAX(thread_time_next_position(&stream->time), stream->log_tail);
		size_t at = stream->log_tail - base, stop = MIN(note - base, end);
		// A step ends before an entry that it does not have whole.
		size_t size = MIN(stop - at, STEP_BYTES);
		size_t taken = encoder_add(&stream->encoder, chunk.bytes + at, size);
		stream->log_tail += taken;
		if (stream->encoder.feed)
			stream->encoder.feed->bytes += taken;
		sampler_poll(stream->sampler);
		if (at + size < stop && taken)
			continue;
		if (at + taken != stop || note - base > end)
			return at + taken == stop;
		thread_time_encode_next(&stream->time, &stream->encoder);
	}
}

int stream_add_wait(struct stream *stream, struct ptsight_error *error)
{
	if (stream->is_broken || !stream->encoder.hints ||
	    stream->slot->note_head != stream->note_tail)
		return 0;
	TRY_MEMORY(thread_time_add_wait(&stream->time, stream->log_head, stream->is_over), error);
	while (thread_time_next_position(&stream->time) <= stream->log_tail)
		thread_time_encode_next(&stream->time, &stream->encoder);
	return 0;
}

/** Returns 1, or 0 if the log is broken. */
static int read_log(struct stream *stream, const struct sink *sink, bool to_the_end,
		    struct ptsight_error *error)
{
	struct slot *slot = stream->slot;
	uint64_t start = stream->log_tail, head_chunk = stream->log_head / LOG_CHUNK_STRIDE;
	bool whole = head_chunk - start / LOG_CHUNK_STRIDE <= LOG_CHUNKS;
	for (uint64_t chunk; whole && (chunk = stream->log_tail / LOG_CHUNK_STRIDE) < head_chunk;) {
		whole = encode_up_to(stream, slot->chunks[chunk % LOG_CHUNKS].used);
		stream->log_tail = (chunk + 1) * LOG_CHUNK_STRIDE;
		slot->chunks_read = (uint32_t)(chunk + 1);
		// Waking costs an interrupt, so a thread that waits sleeps until it has room to run
		// in.
		if (head_chunk - chunk <= LOG_CHUNKS / 2)
			slot_wake(slot);
		if (stream->encoder.packets.count >=
			    (stream->compresses ? FRAME_BYTES : FLUSH_BYTES) &&
		    !stream->encoder.feed)
			TRY(stream_flush(stream, sink, error));
	}
	whole = whole && encode_up_to(stream, stream->log_head % LOG_CHUNK_STRIDE);
	if (whole && to_the_end)
		encode_up_to(stream, chunk_at(stream, stream->log_tail).size);

	if (stream->encoder.failed)
		return fail_no_memory(error);
	if (!whole) {
		// The thread must not wait for ever for a log that nobody can read.
		slot->chunks_read = (uint32_t)head_chunk;
		slot_wake(slot);
	}
	return whole;
}

int stream_read_log(struct stream *stream, const struct sink *sink, bool to_the_end,
		    struct ptsight_error *error)
{
	struct feed feed = { .lane = stream->lane, .lock = stream->sink_lock };
	uint64_t start = stream->log_tail;
	const struct flow_sink *flow_sink = &stream->flow_sink;
	if (flow_sink->open && stream->log_head != start) {
		struct record record = { RECORD_TRACE, stream->pid, stream->tid,
					 .trace = { stream->number, stream->offset,
						    stream->encoder.time_ns } };
		TRY_MEMORY(flow_sink->open(flow_sink->context, &record, &feed), error);
		stream->encoder.feed = &feed;
	}
	int whole = read_log(stream, sink, to_the_end, error);
	stream->encoder.feed = NULL;
	if (feed.drain)
		feed.drain(&feed);
	TRY(whole);
	TRY(whole ? 0 : report_broken(stream, sink, error));
	return whole && stream->log_tail != start;
}
