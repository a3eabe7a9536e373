// The protocol is that of struct perf_event_mmap_page in linux/perf_event.h.
#include "record/hardware/ring.h"

bool ring_map(struct ring *ring, int fd, const struct ring_sizes *sizes)
{
	size_t packets_offset = PAGE_BYTES + sizes->records;
	*ring = (struct ring){ kernel_map(fd, packets_offset, 0, true), .sizes = *sizes };
	if (!ring->page || !sizes->packets)
		return ring->page != NULL;

	// Only whether the mapping is writable tells the kernel if it may overwrite.
	ring->page->aux_offset = packets_offset;
	ring->page->aux_size = sizes->packets;
	ring->packets = kernel_map(fd, sizes->packets, packets_offset, !sizes->overwrites);
	if (!ring->packets) {
		int reason = errno;
		ring_unmap(ring);
		errno = reason;
	}
	return ring->packets != NULL;
}

void ring_unmap(struct ring *ring)
{
	if (ring->packets)
		kernel_unmap((void *)ring->packets, ring->sizes.packets);
	if (ring->page)
		kernel_unmap(ring->page, PAGE_BYTES + ring->sizes.records);
	*ring = (struct ring){ 0 };
}

struct tsc_clock ring_clock(const struct ring *ring)
{
	const volatile struct perf_event_mmap_page *page = ring->page;
	for (;;) {
		uint32_t lock = page->lock;
		struct tsc_clock clock = { page->time_zero, page->time_mult, page->time_shift };
		bool is_valid = page->cap_user_time_zero && clock.shift < 64;
		if (lock % 2 == 0 && lock == page->lock)
			return is_valid ? clock : (struct tsc_clock){ 0 };
	}
}

static void copy_around(const uint8_t *ring, size_t ring_size, uint64_t position, size_t size,
			uint8_t *out)
{
	size_t at = position & (ring_size - 1), first = MIN(size, ring_size - at);
	memcpy(out, ring + at, first);
	memcpy(out + first, ring, size - first);
}

uint64_t ring_records_end(const struct ring *ring)
{
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

size_t ring_records_room(const struct ring *ring, uint64_t end)
{
	return ring->sizes.records - (end - ring->page->data_tail);
}

bool ring_take_record(struct ring *ring, uint64_t end, uint8_t *record)
{
	const uint8_t *records = (const uint8_t *)ring->page + PAGE_BYTES;
	uint64_t tail = ring->page->data_tail;
	struct perf_event_header header;
	if (end - tail < sizeof(header))
		return false;
	copy_around(records, ring->sizes.records, tail, sizeof(header), (uint8_t *)&header);
	bool is_sound = header.size >= sizeof(header) && header.size <= end - tail;
	if (is_sound)
		copy_around(records, ring->sizes.records, tail, header.size, record);
	__atomic_store_n(&ring->page->data_tail, is_sound ? tail + header.size : end,
			 __ATOMIC_RELEASE);
	return is_sound;
}

uint64_t ring_packets_end(const struct ring *ring)
{
	return __atomic_load_n(&ring->page->aux_head, __ATOMIC_SEQ_CST);
}

void ring_copy_packets(const struct ring *ring, uint64_t position, size_t size, uint8_t *out)
{
	copy_around(ring->packets, ring->sizes.packets, position, size, out);
}

void ring_release_packets(struct ring *ring, uint64_t position)
{
	// The strongest order, so that an end which is read afterwards is no older than this.
	__atomic_store_n(&ring->page->aux_tail, position, __ATOMIC_SEQ_CST);
}
