// Packets that wait to be decoded, and the order in which streams get their turn.
//
// A thread's turns on different CPUs must be decoded in order, for its stack's sake. So a CPU's
// decoder pauses before each turn, and the earliest one goes on once no other is in the middle of
// one.
#include "trace/parts.h"

#define STEPS_AT_ONCE 4
#define MAX_OVERLAP_PASSES 1024 // over the bytes of a snapshot
#define MAX_SNAPSHOT_BYTES (1ul << 31)

static bool has_pieces(const struct stream *stream)
{
	return stream->first_piece < stream->pieces.count;
}

static void advance(struct stream *stream, uint64_t size)
{
	struct piece *piece = &stream->pieces.items[stream->first_piece];
	uint64_t held = piece->bytes ? size : 0;
	stream->queued_bytes -= held;
	stream->trace->streams.queued_bytes -= held;
	piece->done += size;
	if (piece->done < piece->size)
		return;
	free(TAKE(piece->bytes));
	if (stream->first_piece + 1 == stream->pieces.count && stream->trace->plan.merges)
		auto_open_frame(&stream->frame); // there may be thousands of streams
	if (2 * ++stream->first_piece < stream->pieces.count)
		return;
	stream->pieces.count -= stream->first_piece;
	memmove(stream->pieces.items, piece + 1, stream->pieces.count * sizeof(*piece));
	stream->first_piece = 0;
}

/** Drops the oldest pieces of the longest queues, down to half of the limit. */
static void catch_up(struct trace *trace)
{
	while (trace->streams.queued_bytes > trace->plan.max_queued_bytes / 2) {
		struct stream *longest = NULL;
		map_each(entry, &trace->streams.by_number) {
			struct stream *stream = entry->pointer;
			if (!longest || stream->queued_bytes > longest->queued_bytes)
				longest = stream;
		}
		if (!longest || !has_pieces(longest))
			return;
		const struct piece *piece = &longest->pieces.items[longest->first_piece];
		trace->facts.skipped_bytes += piece->size - piece->done;
		longest->has_dropped = true;
		advance(longest, piece->size - piece->done);
	}
}

/** A piece's padding may lie within a packet that the next one, at @next_offset, completes. */
static void cut_padding(struct piece *piece, uint64_t next_offset)
{
	if (!piece->bytes && !piece->is_begun && next_offset > piece->offset &&
	    piece->offset + piece->size - next_offset < PADDING_BYTES)
		piece->size = next_offset - piece->offset;
}

bool queue_add(struct stream *stream, const struct record *record)
{
	struct trace *trace = stream->trace;
	struct piece piece = { .stored = record->trace.stored,
			       .size = record->size,
			       .offset = record->trace.offset,
			       .reference = record->trace.reference };
	if (!piece.size)
		return true;

	if (has_pieces(stream) && !trace->setup.may_overlap)
		cut_padding(vector_last(&stream->pieces), piece.offset);

	if (record->bytes && !(piece.bytes = malloc(piece.size)))
		return false;
	if (!vector_push(&stream->pieces, piece)) {
		free(piece.bytes);
		return false;
	}
	if (!record->bytes)
		return true;
	memcpy(piece.bytes, record->bytes, piece.size);
	stream->queued_bytes += piece.size;
	trace->streams.queued_bytes += piece.size;
	if (trace->plan.max_queued_bytes &&
	    trace->streams.queued_bytes > trace->plan.max_queued_bytes)
		catch_up(trace);
	return true;
}

void queue_fini(struct stream *stream)
{
	vector_each(piece, &stream->pieces)
		free(piece->bytes);
	vector_fini(&stream->pieces);
	vector_fini(&stream->last_snapshot);
	auto_open_frame(&stream->frame);
}

/**
 * Returns how many bytes at the start of @next repeat the end of @last: 0 if none do, or -1 if so
 * many places nearly match that the search would not end.
 */
static ssize_t overlap(const uint8_t *last, size_t last_size, const uint8_t *next, size_t next_size)
{
	if (!last_size)
		return 0;
	const uint8_t *start = packet_find_psb(next, next_size), *end = last + last_size;
	size_t available = start ? (size_t)(next + next_size - start) : 0;
	size_t compared = 0;
	for (const uint8_t *psb = last;
	     start && psb < end && (psb = packet_find_psb(psb, (size_t)(end - psb)));
	     psb += PSB_BYTES) {
		size_t same = 0, rest = (size_t)(end - psb);
		if (rest >= available + PADDING_BYTES)
			continue;
		while (same < MIN(rest, available) && psb[same] == start[same])
			same++;
		bool is_padding = rest - same < PADDING_BYTES;
		for (size_t i = same; is_padding && i < rest; i++)
			is_padding = !psb[i];
		if (is_padding)
			return start - next + (ssize_t)same;
		if ((compared += same) > MAX_OVERLAP_PASSES * last_size)
			return -1;
	}
	return 0;
}

/** The offsets of another tool's snapshots say nothing, so their bytes must. */
static int begin_snapshot(struct stream *stream, struct piece *piece, struct ptsight_error *error)
{
	if (piece->size > MAX_SNAPSHOT_BYTES)
		return fail(error, EFBIG, "a snapshot has more than 2 GiB; the file is damaged");
	AUTO(free) uint8_t *bytes = malloc(piece->size);
	TRY_MEMORY(bytes, error);
	if (piece->bytes)
		memcpy(bytes, piece->bytes, piece->size);
	else
		TRY(stored_read_packets(&piece->stored, &stream->frame, 0, bytes, piece->size,
					error));
	ssize_t found = overlap(stream->last_snapshot.items, stream->last_snapshot.count, bytes,
				piece->size);
	if (found < 0)
		return fail(error, EBADMSG,
			    "two snapshots repeat themselves too much to tell where they overlap; "
			    "record with timestamps, or with a smaller snapshot");
	size_t repeated = (size_t)found;
	free(stream->last_snapshot.items);
	stream->last_snapshot =
		(__typeof__(stream->last_snapshot)){ TAKE(bytes), piece->size, piece->size };

	stream->trace->facts.trace_bytes -= repeated;
	stream_seek(stream, stream->offset + (repeated ? 0 : PADDING_BYTES));
	advance(stream, repeated);
	return 0;
}

static int begin_piece(struct stream *stream, struct piece *piece, struct ptsight_error *error)
{
	piece->is_begun = true;
	stream->reference_tsc = piece->reference;
	if (stream->has_dropped)
		stream_skip(stream, GAP_SKIPPED);
	stream->has_dropped = false;
	if (stream->trace->setup.may_overlap)
		return begin_snapshot(stream, piece, error);
	stream_seek(stream, piece->offset);
	return 0;
}

static int step(struct stream *stream, struct ptsight_error *error)
{
	if (stream->decoder.is_paused) {
		stream->may_enter = true;
		stream_feed(stream, NULL, 0);
		return 0;
	}
	struct piece *piece = &stream->pieces.items[stream->first_piece];
	if (!piece->is_begun)
		return begin_piece(stream, piece, error);

	uint8_t buffer[READ_BYTES];
	const struct bypass *bypass = &stream->trace->bypass;
	uint64_t spared = bypass->spares
				  ? bypass->spares(bypass->context, stream->number, stream->offset)
				  : 0;
	size_t most = stream->trace->plan.step_bytes ? stream->trace->plan.step_bytes : READ_BYTES;
	size_t size = MIN(piece->size - piece->done, spared ? spared : most);
	if (!piece->bytes && !spared)
		TRY(stored_read_packets(&piece->stored, &stream->frame, piece->done, buffer, size,
					error));
	advance(stream,
		stream_feed(stream, piece->bytes ? piece->bytes + piece->done : buffer, size));
	return 0;
}

bool queue_waits(const void *host, uint64_t tsc)
{
	const struct stream *stream = host;
	uint64_t time_ns = stream_time_ns(stream, tsc);
	return time_ns != UINT64_MAX && time_ns > stream->limit_ns;
}

void queue_wait(void *host, uint64_t tsc)
{
	struct stream *stream = host;
	stream->due_ns = stream_time_ns(stream, tsc);
}

/** Leaves out all but the end of a stream that has not begun. */
static void cut_to_tail(struct stream *stream)
{
	struct trace *trace = stream->trace;
	uint64_t size = 0;
	vector_each(piece, &stream->pieces)
		size += piece->size;
	while (size > trace->plan.tail_bytes &&
	       stream->first_piece + trace->setup.may_overlap < stream->pieces.count) {
		struct piece *piece = &stream->pieces.items[stream->first_piece];
		uint64_t skipped = MIN(piece->size, size - trace->plan.tail_bytes);
		if (skipped < piece->size && trace->setup.may_overlap)
			break;
		piece->offset += skipped;
		advance(stream, skipped);
		size -= skipped;
		stream->is_tail = trace->streams.has_cut_tails = true;
	}
	for (size_t i = trace->streams.cuts.count; stream->is_tail && i--;)
		if (stream_owns(stream, &trace->streams.cuts.items[i]) &&
		    trace->streams.cuts.items[i].offset <=
			    stream->pieces.items[stream->first_piece].offset)
			vector_remove(&trace->streams.cuts, i);
}

/** Returns the stream to go on with, or NULL, and stores when the next one is due. */
static struct stream *pick(const struct trace *trace, uint64_t *next_ns)
{
	struct stream *earliest = NULL, *running = NULL;
	*next_ns = UINT64_MAX;
	map_each(entry, &trace->streams.by_number) {
		struct stream *stream = entry->pointer;
		if (!stream->decoder.is_paused) {
			running = running ? running : has_pieces(stream) ? stream : NULL;
		} else if (!earliest || stream->due_ns < earliest->due_ns) {
			*next_ns = earliest ? earliest->due_ns : UINT64_MAX;
			earliest = stream;
		} else {
			*next_ns = MIN(*next_ns, stream->due_ns);
		}
	}
	return running ? running : earliest;
}

uint64_t trace_next_ns(const struct trace *trace)
{
	uint64_t next_ns;
	const struct stream *stream = pick(trace, &next_ns);
	return stream ? stream->decoder.is_paused ? stream->due_ns : 0 : UINT64_MAX;
}

void trace_drop_rest(struct trace *trace)
{
	map_each(entry, &trace->streams.by_number) {
		struct stream *stream = entry->pointer;
		queue_fini(stream);
		stream->first_piece = stream->queued_bytes = 0;
		stream->decoder.is_paused = false;
		stream->decoder.state = DECODER_OFF;
		stream->decoder.unparsed_count = 0;
	}
	trace->streams.queued_bytes = trace->streams.cuts.count = 0;
}

/** Where threads are merged, one whose own stream has run out ends there and not with the trace. */
static bool end_if_drained(struct stream *stream)
{
	struct trace *trace = stream->trace;
	struct trace_thread *thread = stream->thread;
	if (!trace->plan.merges || stream->cpu != NO_CPU || stream->decoder.is_paused ||
	    has_pieces(stream) || !thread ||
	    (trace->setup.is_ordered && stream->program != thread->program))
		return true;
	return tasks_end_program(trace, thread, false);
}

static int take_steps(struct stream *stream, struct ptsight_error *error)
{
	for (int steps = 0; steps < STEPS_AT_ONCE; steps++) {
		TRY(step(stream, error));
		if (stream->trace->graph->failed)
			return fail_no_memory(error);
		if (stream->decoder.is_paused || !has_pieces(stream))
			break;
	}
	return 0;
}

int trace_work(struct trace *trace, struct ptsight_error *error)
{
	if (trace->streams.unfinished && has_pieces(trace->streams.unfinished)) {
		TRY(take_steps(trace->streams.unfinished, error));
		return 1;
	}
	trace->streams.unfinished = NULL;
	uint64_t next_ns, until_ns = trace->plan.until_ns
					     ? MIN(trace->plan.until_ns, trace->sideband.round_ns)
					     : trace->sideband.round_ns;
	struct stream *stream =
		trace->sideband.round_ns && trace_defers(trace) ? pick(trace, &next_ns) : NULL;
	if (!stream || (stream->decoder.is_paused && stream->due_ns > until_ns))
		return 0;
	if (stream->decoder.is_paused)
		stream->limit_ns = MIN(next_ns, until_ns);
	if (trace->plan.tail_bytes && !stream->has_begun && !stream->is_tail)
		cut_to_tail(stream);
	TRY(take_steps(stream, error));
	return end_if_drained(stream) ? 1 : fail_no_memory(error);
}
