// The CPU time and the waiting of single instructions.
#pragma once

#include "result/summary.h"

/** All zeros is empty. */
struct instruction_times {
	struct map cpu_ns, wait_ns; // by instruction_key()
};

/**
 * Adds the times in @function, or for FUNCTION_NONE in all. @running has the counts of the threads
 * that have not ended, or is NULL. Returns false without memory.
 */
bool instruction_times_make(struct instruction_times *times, const struct summary *summary,
			    uint32_t function, const struct instruction_counts *running);

static inline struct times instruction_times_at(const struct instruction_times *times, uint64_t key)
{
	return (struct times){ map_number(&times->cpu_ns, key),
			       .wait_ns = map_number(&times->wait_ns, key) };
}

static inline void auto_instruction_times(struct instruction_times *times)
{
	map_fini(&times->cpu_ns);
	map_fini(&times->wait_ns);
}
