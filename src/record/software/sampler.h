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
	_Atomic bool is_polled;		      // by some consumer just now
	unsigned cost_share;
	uint64_t last_ns; // of a tick
	_Atomic uint64_t due_ns;
	uint64_t period_ns;	    // that the second was drawn around
	uint64_t cost_ns, delay_ns; // what the recent ones took, and how late they were, on average
	uint64_t send_ns;	    // and what one signal took
	uint64_t busy_ns;	    // when one last found a thread at work
};

void sampler_start(struct sampler *sampler, const struct shared_segment *segment, bool is_live);

/** Takes the samples if they are due. */
void sampler_poll(struct sampler *sampler);

/** As segment_sleep(), and takes samples meanwhile. */
void sampler_sleep(struct sampler *sampler, const struct shared_segment *segment, uint32_t rings,
		   unsigned timeout_us);
