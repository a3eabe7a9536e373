// The memory that an event shares with the kernel: a ring of records, and maybe one of packets.
#pragma once

#include "perfdata/record.h"
#include "record/hardware/kernel.h"

#define MAX_KERNEL_RECORD_BYTES 65536

struct ring_sizes {
	size_t records, packets; // powers of two, in bytes; 0 for no packets
	bool overwrites;	 // new packets replace the oldest, instead of waiting for room
};

struct ring {
	struct perf_event_mmap_page *page; // NULL until it is mapped
	const uint8_t *packets;
	struct ring_sizes sizes;
};

static inline size_t ring_locked_bytes(const struct ring_sizes *sizes)
{
	return PAGE_BYTES + sizes->records + sizes->packets;
}

/** Returns false, with errno set and nothing mapped, if the kernel refuses. */
bool ring_map(struct ring *ring, int fd, const struct ring_sizes *sizes);
void ring_unmap(struct ring *ring);

/** Returns the kernel's way from a TSC to its timestamps; the multiplier is 0 if it has none. */
struct tsc_clock ring_clock(const struct ring *ring);

static inline uint64_t time_of_tsc(const struct tsc_clock *clock, uint64_t tsc)
{
	return clock->zero + (uint64_t)((unsigned __int128)tsc * clock->multiplier >> clock->shift);
}

/** Returns where the records end for now. */
uint64_t ring_records_end(const struct ring *ring);

/** Returns how much room was left for records when they reached @end. */
size_t ring_records_room(const struct ring *ring, uint64_t end);

/**
 * Moves the next record before @end to @record; false if there is none. That needs room for
 * MAX_KERNEL_RECORD_BYTES, or for all that is left before @end.
 */
bool ring_take_record(struct ring *ring, uint64_t end, uint8_t *record);

static inline size_t kernel_record_size(const uint8_t *record)
{
	struct perf_event_header header;
	memcpy(&header, record, sizeof(header));
	return header.size;
}

/** Returns where the packets end: a running count, or if they are overwritten, only a place. */
uint64_t ring_packets_end(const struct ring *ring);

void ring_copy_packets(const struct ring *ring, uint64_t position, size_t size, uint8_t *out);

/** Gives the room before @position back to the kernel. */
void ring_release_packets(struct ring *ring, uint64_t position);
