// The kernel's records, each of which comes as one m5_sum or several: see tracepoint_format.h.
#pragma once

#include <ptsight/tracepoint_format.h>

#include "base/map.h"
#include "input/gem5/m5ops.h"

/** All zeros is none. */
struct sums {
	struct map begun; // the words of unfinished records, by their CPU and task
};

struct summed_record {
	uint32_t id, size, cpu;
	uint32_t pid, tid;
	union {
		uint64_t words[PTSIGHT_MAX_WORDS];
		char bytes[PTSIGHT_MAX_PAYLOAD_BYTES + 1]; // with a NUL after the last
	};
};

static inline bool is_kernels_sum(const struct m5op *m5op)
{
	uint64_t head = m5op->arguments[SUM_ID];
	return m5op->function == M5OP_SUM && head >> 32 &&
	       (uint32_t)head >> PTSIGHT_HEAD_MARK_SHIFT == PTSIGHT_HEAD_MARK;
}

static inline uint32_t cpu_of_sum(const struct m5op *m5op)
{
	return (m5op->arguments[SUM_ID] & ((1u << PTSIGHT_HEAD_MARK_SHIFT) - 1)) >>
	       PTSIGHT_HEAD_CPU_SHIFT;
}

/** Takes one of the kernel's. Returns 1 if it ends a @record whose start is in the log, or 0. */
int sums_take(struct sums *sums, const struct m5op *m5op, struct summed_record *record,
	      struct ptsight_error *error);

void sums_fini(struct sums *sums);
