// What the recorder puts into a process: the runtime's image, and all that it must know to start.
#pragma once

#include <sys/types.h>

#include "base/vector.h"
#include "record/software/handover.h"

struct waypoint_list {
	VECTOR(struct waypoint) all;
};

struct payload {
	struct boot boot;
	VECTOR(struct boot_region) regions;
	struct waypoint_list waypoints;
	struct filters *filters;       // or NULL
	VECTOR(struct joiner) joiners; // their stacks are at the end, the first one highest
};

void auto_payload(struct payload *payload);

struct runtime_header runtime_header(void);

/** Tells whether this very runtime is at @base of another process's @memory. */
bool runtime_is_at(int memory, uint64_t base);

/** Returns the size of the mapping that it needs. */
uint64_t payload_bytes(const struct payload *payload);

/** Completes `boot` for the mapping at @base, and writes everything through @memory. */
bool payload_write(struct payload *payload, int memory, uint64_t base);

/** Opens /proc/@tid/mem, which can write to code too; -1 if that fails. */
int memory_open(pid_t tid);
bool memory_read(int memory, uint64_t vaddr, void *bytes, size_t size);
bool memory_write(int memory, uint64_t vaddr, const void *bytes, size_t size);
