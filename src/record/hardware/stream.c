// The kernel's end of the packets may lie within one, and perf cannot join such halves.
#include "record/hardware/stream.h"

#include "packet/packet.h"

#define FIRST_WINDOW_BYTES 4096ul
#define TSC_PACKET_SPAN (1ul << 56)

void packet_stream_fini(struct packet_stream *stream)
{
	vector_fini(&stream->unsent);
	vector_fini(&stream->cuts);
	free(stream->before);
}

/** Returns the length of the whole packets at @bytes, by parsing only those after a late PSB. */
static size_t whole_length(const uint8_t *bytes, size_t size)
{
	size_t at = 0;
	for (size_t window = FIRST_WINDOW_BYTES; window < size && !at; window *= 2) {
		const uint8_t *psb = packet_find_psb(bytes + size - window, window);
		// Only the bytes after it show that it does not start later.
		if (psb && psb + PSB_BYTES + 2 <= bytes + size)
			at = (size_t)(psb - bytes);
	}
	for (struct packet packet; at < size && packet_parse(bytes + at, size - at, &packet);)
		at += packet.size;
	return at;
}

/** Sends the whole packets among the first @size unsent bytes. If @is_cut, no more will follow. */
static int send_packets(struct packet_stream *stream, size_t size, bool is_cut,
			const struct sink *sink, struct ptsight_error *error)
{
	uint8_t *bytes = stream->unsent.items;
	size_t whole = whole_length(bytes, size);
	if (is_cut && whole < size)
		memset(bytes + whole, HEADER_PAD, size - whole);
	size = is_cut ? size : whole;
	if (!size)
		return 0;
	struct record record = {
		RECORD_TRACE, stream->pid,
		stream->tid,  .bytes = bytes,
		.size = size, .trace = { stream->index, stream->offset, kernel_tsc(), stream->cpu },
	};
	TRY(sink_take(sink, &record, error));
	stream->offset += size;
	vector_drop(&stream->unsent, size);
	return 0;
}

int packet_stream_cut(struct packet_stream *stream, uint64_t offset, uint64_t time_ns,
		      const struct sink *sink, struct ptsight_error *error)
{
	// Each thread that meets the full ring tells of it, and the drainer may be ahead of them.
	size_t at = stream->cuts.count;
	while (at && stream->cuts.items[at - 1] > offset)
		at--;
	if (offset < stream->after_cut || (at && stream->cuts.items[at - 1] == offset))
		return 0;
	stream->cut_count++;
	TRY_MEMORY(vector_insert(&stream->cuts, at, offset), error);
	struct record lost = { RECORD_LOST,
			       stream->pid,
			       stream->tid,
			       time_ns,
			       "the kernel's ring of packets was full",
			       .loss = { LOSS_TRUNCATED, stream->cpu, offset } };
	return sink_take(sink, &lost, error);
}

int packet_stream_add(struct packet_stream *stream, const uint8_t *bytes, size_t size,
		      const struct sink *sink, struct ptsight_error *error)
{
	TRY_MEMORY(vector_append(&stream->unsent, bytes, size), error);

	uint64_t end = packet_stream_position(stream);
	while (stream->cuts.count && stream->cuts.items[0] <= end) {
		uint64_t cut = MAX(stream->cuts.items[0], stream->offset);
		stream->after_cut = stream->cuts.items[0] + 1;
		vector_remove(&stream->cuts, 0);
		TRY(send_packets(stream, cut - stream->offset, true, sink, error));
	}
	return send_packets(stream, stream->unsent.count, false, sink, error);
}

/** Nothing but the bytes shows whether the ring has gone all the way round since the last look. */
static bool has_lapped(const struct packet_stream *stream, const struct ring *ring, size_t end)
{
	size_t size = ring->sizes.packets;
	size_t old = size - ((end - stream->end_before) & (size - 1)), first = MIN(old, size - end);
	return memcmp(ring->packets + end, stream->before + end, first) != 0 ||
	       memcmp(ring->packets, stream->before, old - first) != 0;
}

bool packet_stream_capture(struct packet_stream *stream, const struct ring *ring,
			   uint64_t max_bytes)
{
	size_t size = ring->sizes.packets, end = ring_packets_end(ring) & (size - 1);
	if (!stream->before && !(stream->before = calloc(1, size))) // as the kernel's pages were
		return false;
	size_t fresh =
		has_lapped(stream, ring, end) ? size : (end - stream->end_before) & (size - 1);
	if (!fresh)
		return true;
	size_t kept = MIN(fresh, max_bytes);
	if (!vector_reserve(&stream->unsent, kept))
		return false;
	ring_copy_packets(ring, end - kept, kept, stream->unsent.items);
	memcpy(stream->before, ring->packets, size);
	stream->end_before = end;

	uint8_t *bytes = stream->unsent.items;
	const uint8_t *psb = packet_find_psb(bytes, kept);
	size_t skipped = psb ? (size_t)(psb - bytes) : kept;
	stream->unsent.count = kept - skipped;
	memmove(bytes, bytes + skipped, stream->unsent.count);
	stream->offset += fresh - stream->unsent.count;
	return true;
}

uint64_t packet_stream_first_tsc(const struct packet_stream *stream)
{
	const uint8_t *bytes = stream->unsent.items;
	size_t size = stream->unsent.count;
	struct packet packet;
	for (size_t at = 0; at < size && packet_parse(bytes + at, size - at, &packet);
	     at += packet.size) {
		if (packet.type != PACKET_TSC)
			continue;
		uint64_t now = kernel_tsc();
		return now - (now - packet.payload) % TSC_PACKET_SPAN;
	}
	return 0;
}

int packet_stream_flush(struct packet_stream *stream, const struct sink *sink,
			struct ptsight_error *error)
{
	if (!stream->unsent.count)
		return 0;
	TRY(send_packets(stream, stream->unsent.count, true, sink, error));
	// Threads ran untraced while the ring was copied, so what comes next follows a hole.
	stream->offset += PAGE_BYTES;
	return 0;
}
