// Mapping the rings and writing records, as kernel/events/ring_buffer.c does.
#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "double.h"

static uint64_t locked_bytes;

uint64_t kernel_tsc(void)
{
	return setting("/quirks/real", 10) ? monotonic_ns() : world.tsc;
}

uint64_t now_ns(void)
{
	static uint64_t zero, multiplier, shift;
	if (!multiplier) {
		zero = (uint64_t)setting("/quirks/time_zero", 10);
		multiplier = (uint64_t)setting("/quirks/time_mult", 10);
		shift = (uint64_t)setting("/quirks/time_shift", 10);
	}
	return zero + (world.tsc * multiplier >> shift);
}

/** Each CPU adds to the user's allowance, and what exceeds that counts against the process. */
static bool may_lock(size_t size)
{
	struct rlimit limit;
	getrlimit(RLIMIT_MEMLOCK, &limit);
	int64_t free_kb = setting("/proc/sys/kernel/perf_event_mlock_kb", 10) * online_cpus() -
			  setting("/quirks/locked_kb", 10);
	uint64_t allowance = (uint64_t)MAX(free_kb, 0) << 10;
	return has_capability(CAP_IPC_LOCK) ||
	       setting("/proc/sys/kernel/perf_event_paranoid", 10) < 0 ||
	       locked_bytes + size <= allowance ||
	       locked_bytes + size - allowance <= limit.rlim_cur;
}

static bool is_power_of_two(size_t size)
{
	return size >= PAGE_BYTES && !(size & (size - 1));
}

static void *allocate(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int map_records(struct event *event, int fd, size_t size)
{
	if (event->buffer || !is_power_of_two(size - PAGE_BYTES))
		return EINVAL;
	if (!may_lock(size))
		return EPERM;
	struct perf_event_mmap_page *page =
		setting("/quirks/real", 10)
			? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
			: allocate(size);
	if (page == MAP_FAILED)
		return errno;
	page->time_zero = (uint64_t)setting("/quirks/time_zero", 10);
	page->time_mult = (uint32_t)setting("/quirks/time_mult", 10);
	page->time_shift = (uint16_t)setting("/quirks/time_shift", 10);
	page->cap_user_time_zero = page->time_mult && !event->attr.use_clockid;
	event->own = (struct buffer){ page, size - PAGE_BYTES };
	event->buffer = &event->own;
	return 0;
}

static int map_packets(struct event *event, size_t size, size_t offset, bool writable)
{
	struct buffer *buffer = event->buffer;
	if (!buffer || offset < PAGE_BYTES + buffer->records_size ||
	    offset != buffer->page->aux_offset || size != buffer->page->aux_size ||
	    !is_power_of_two(size))
		return EINVAL;
	if (!may_lock(size))
		return EPERM;
	if (!event->is_pt)
		return EOPNOTSUPP;
	if (writable && size < 2 * PAGE_BYTES)
		return ENOMEM;
	buffer->packets = allocate(size);
	buffer->packets_size = size;
	buffer->overwrites = !writable;
	buffer->watermark = event->attr.aux_watermark ? event->attr.aux_watermark : size / 2;
	if (!is_self_test(event))
		note("ring cpu=%d size=%zu overwrites=%d\n", event->cpu, size, !writable);
	return 0;
}

void *kernel_map(int fd, size_t size, size_t offset, bool writable)
{
	struct event *event = &world.events[fd];
	int reason = event->cpu < 0 && event->attr.inherit ? EINVAL
		     : offset ? map_packets(event, size, offset, writable)
			      : map_records(event, fd, size);
	if (reason) {
		errno = reason;
		return NULL;
	}
	locked_bytes += size;
	return offset ? (void *)event->buffer->packets : event->buffer->page;
}

void kernel_unmap(void *start, size_t size)
{
	event_each(event) {
		if (event->buffer && event->buffer->page == start)
			event->buffer = NULL;
	}
	locked_bytes -= size;
	munmap(start, size);
}

static void put(struct buffer *buffer, const void *bytes, size_t size)
{
	uint8_t *records = (uint8_t *)buffer->page + PAGE_BYTES;
	for (size_t i = 0; i < size; i++)
		records[buffer->page->data_head++ % buffer->records_size] =
			((const uint8_t *)bytes)[i];
}

static void put_whole(struct event *event, struct perf_event_header header, struct task task,
		      const void *body, size_t size)
{
	const struct {
		uint64_t field, value;
	} fields[] = { { PERF_SAMPLE_TID, (uint64_t)task.tid << 32 | task.pid },
		       { PERF_SAMPLE_TIME, now_ns() },
		       { PERF_SAMPLE_CPU, (uint64_t)event->cpu },
		       { PERF_SAMPLE_IDENTIFIER, (uint64_t)(event - world.events) } };
	uint64_t trailer[ARRAY_SIZE(fields)];
	size_t count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (header.type != PERF_RECORD_SAMPLE && event->attr.sample_id_all &&
		    event->attr.sample_type & fields[i].field)
			trailer[count++] = fields[i].value;
	header.size = (uint16_t)(sizeof(header) + size + 8 * count);
	put(event->buffer, &header, sizeof(header));
	put(event->buffer, body, size);
	put(event->buffer, trailer, 8 * count);
}

void write_record(struct event *event, uint32_t type, uint16_t misc, struct task task,
		  const void *body, size_t size)
{
	const size_t frame = sizeof(struct perf_event_header) + 4 * sizeof(uint64_t);
	struct buffer *buffer = event->buffer;
	if (!buffer || setting("/quirks/real", 10))
		return;
	uint64_t lost[] = { (uint64_t)(event - world.events), buffer->lost };
	size_t needed = frame + size + (buffer->lost ? frame + sizeof(lost) : 0);
	if (buffer->page->data_head - buffer->page->data_tail + needed >= buffer->records_size) {
		buffer->lost++;
		return;
	}
	if (buffer->lost)
		put_whole(event, (struct perf_event_header){ PERF_RECORD_LOST }, task, lost,
			  sizeof(lost));
	buffer->lost = 0;
	put_whole(event, (struct perf_event_header){ type, misc }, task, body, size);
}
