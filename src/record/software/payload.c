// Laying the runtime out in another process's memory.
#include "record/software/payload.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"

#define ARRAY_BYTES(vector) ((vector)->count * vector_item_size(vector))

extern const uint8_t runtime_image[], runtime_image_end[];

int memory_open(pid_t tid)
{
	return open(FORMATTED("/proc/%d/mem", tid), O_RDWR | O_CLOEXEC);
}

bool memory_read(int memory, uint64_t vaddr, void *bytes, size_t size)
{
	return pread(memory, bytes, size, (off_t)vaddr) == (ssize_t)size;
}

bool memory_write(int memory, uint64_t vaddr, const void *bytes, size_t size)
{
	return !size || pwrite(memory, bytes, size, (off_t)vaddr) == (ssize_t)size;
}

void auto_payload(struct payload *payload)
{
	vector_fini(&payload->regions);
	vector_fini(&payload->waypoints.all);
	vector_fini(&payload->joiners);
	free(payload->filters);
}

struct runtime_header runtime_header(void)
{
	struct runtime_header header;
	memcpy(&header, runtime_image, sizeof(header));
	return header;
}

bool runtime_is_at(int memory, uint64_t base)
{
	uint8_t page[PAGE_BYTES];
	for (uint64_t at = 0, end = runtime_header().code_end; at < end; at += PAGE_BYTES)
		if (!memory_read(memory, base + at, page, PAGE_BYTES) ||
		    memcmp(page, runtime_image + at, MIN(end - at, PAGE_BYTES)) != 0)
			return false;
	return true;
}

uint64_t payload_bytes(const struct payload *payload)
{
	uint64_t arrays = ARRAY_BYTES(&payload->regions) + ARRAY_BYTES(&payload->waypoints.all) +
			  ARRAY_BYTES(&payload->joiners) +
			  (payload->filters ? sizeof(*payload->filters) : 0);
	return runtime_header().end + ALIGN_UP(arrays, PAGE_BYTES) +
	       payload->joiners.count * JOINER_STACK_BYTES;
}

bool payload_write(struct payload *payload, int memory, uint64_t base)
{
	struct boot *boot = &payload->boot;
	uint64_t regions = base + runtime_header().end;
	uint64_t waypoints = regions + ARRAY_BYTES(&payload->regions);
	uint64_t joiners = waypoints + ARRAY_BYTES(&payload->waypoints.all);
	uint64_t filters = joiners + ARRAY_BYTES(&payload->joiners);
	boot->legacy.filters = payload->filters ? filters : 0;
	boot->own_bytes = payload_bytes(payload);
	boot->region_count = (uint32_t)payload->regions.count;
	boot->waypoint_count = (uint32_t)payload->waypoints.all.count;
	boot->joiner_count = (uint32_t)payload->joiners.count;
	boot->regions = (const struct boot_region *)regions;
	boot->waypoints = (const struct waypoint *)waypoints;
	boot->joiners = (struct joiner *)joiners;

	return memory_write(memory, base, runtime_image,
			    (size_t)(runtime_image_end - runtime_image)) &&
	       memory_write(memory, base + runtime_header().boot, boot, sizeof(*boot)) &&
	       memory_write(memory, filters, payload->filters,
			    payload->filters
				    ? offsetof(struct filters, code[filters_end(payload->filters)])
				    : 0) &&
	       memory_write(memory, regions, payload->regions.items,
			    ARRAY_BYTES(&payload->regions)) &&
	       memory_write(memory, waypoints, payload->waypoints.all.items,
			    ARRAY_BYTES(&payload->waypoints.all)) &&
	       memory_write(memory, joiners, payload->joiners.items,
			    ARRAY_BYTES(&payload->joiners));
}
