// How long the calls of each function took, in memory that does not grow with their number.
#pragma once

#include "base/map.h"
#include "base/vector.h"

/** Calls of one function whose durations differ by less than 1 in 128. */
struct duration_bucket {
	uint32_t function;
	uint64_t calls, sum_ns, min_ns, max_ns;
};

struct durations {
	VECTOR(struct duration_bucket) buckets;
	struct map places; // from a function and a range of durations to one more than the index
};

struct call_times {
	uint32_t function;
	uint64_t calls, sum_ns, min_ns, median_ns, p99_ns, max_ns;
};

struct call_times_list {
	VECTOR(struct call_times) all; // by function
};

/** Adds the calls of a bucket. This and the next return false without memory. */
bool durations_join(struct durations *durations, const struct duration_bucket *more);

static inline bool durations_add(struct durations *durations, uint32_t function, uint64_t ns)
{
	return durations_join(durations, &(struct duration_bucket){ function, 1, ns, ns, ns });
}

/** Fills the empty @list; false without memory. */
bool durations_list(const struct durations *durations, struct call_times_list *list);

/** Returns the figures of @function, or NULL if none of its calls was timed. */
const struct call_times *call_times_find(const struct call_times_list *list, uint32_t function);

void durations_fini(struct durations *durations);
