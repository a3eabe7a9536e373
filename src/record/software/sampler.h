// Taking samples: at random moments the recorder signals each thread whose gate is open, and the
// runtime does the rest. See time_protocol.h.
//
// The recorder looks at the clock between small pieces of its other work. A thread of its own would
// need a timer interrupt and two context switches for each sample, which in a virtual machine cost
// three times as much as the sample.
#pragma once

#include "record/software/segment.h"

/** All zeros is one that does not run. */
struct sampler {
	const struct shared_segment *segment; // NULL unless it runs
	uint64_t last_ns, due_ns;	      // of ticks
	uint64_t cost_ns;		      // of the recent ones, on average
	uint64_t busy_ns;		      // when a tick last found a thread at work
};

void sampler_start(struct sampler *sampler, const struct shared_segment *segment);

/** Takes the samples if they are due. */
void sampler_poll(struct sampler *sampler);

/** As segment_sleep(), and takes samples meanwhile. */
void sampler_sleep(struct sampler *sampler, const struct shared_segment *segment, uint32_t rings,
		   unsigned timeout_us);
