// From a ring of packets to RECORD_TRACEs that end between packets.
#pragma once

#include "record/hardware/ring.h"

struct packet_stream {
	uint32_t index, cpu;
	uint32_t pid, tid; // NO_THREAD unless the ring is one thread's

	VECTOR(uint8_t) unsent; // out of the ring already
	uint64_t offset;	// of those bytes in the stream

	// For a ring that waits for room. Its positions are the stream's offsets.
	VECTOR(uint64_t) cuts; // reported, but not passed yet; in order
	uint64_t after_cut;    // one more than the last offset that was passed, or 0
	uint64_t cut_count;

	// For a ring that is overwritten: its state at the last snapshot.
	uint8_t *before;
	uint64_t end_before;
};

void packet_stream_fini(struct packet_stream *stream);

/** Returns how far the ring has been read. */
static inline uint64_t packet_stream_position(const struct packet_stream *stream)
{
	return stream->offset + stream->unsent.count;
}

/** Reports that the kernel stopped tracing at @offset for want of room, unless that is known. */
int packet_stream_cut(struct packet_stream *stream, uint64_t offset, uint64_t time_ns,
		      const struct sink *sink, struct ptsight_error *error);

/** Sends the next @size bytes of the ring. Every cut among them must have been reported. */
int packet_stream_add(struct packet_stream *stream, const uint8_t *bytes, size_t size,
		      const struct sink *sink, struct ptsight_error *error);

/**
 * Takes what is new in an overwritten ring, whose events must be off: at most @max_bytes, from a
 * PSB on. Returns false without memory.
 */
bool packet_stream_capture(struct packet_stream *stream, const struct ring *ring,
			   uint64_t max_bytes);

/** Returns the first TSC among the unsent packets, or 0. */
uint64_t packet_stream_first_tsc(const struct packet_stream *stream);

/** Sends what was captured. */
int packet_stream_flush(struct packet_stream *stream, const struct sink *sink,
			struct ptsight_error *error);
