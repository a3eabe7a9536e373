// A random program, a random run of it, and that run as PT hardware might have written it.
#pragma once

#include "testing.h"

#include "base/vector.h"

#define FLOW_BASE UINT64_C(0x7f12fffff000) // the code straddles a 4 GiB boundary
#define FLOW_FUNCTIONS 60
#define FLOW_CODE_BYTES 16384
#define FLOW_TRACE_BYTES (1 << 20)

enum flow_feature {
	FLOW_LONG_TNT = 1,
	FLOW_DEFERRED_TIPS = 2,
	FLOW_PAD_AND_TIMING = 4,
	FLOW_INTERRUPTS = 8,
	FLOW_OVERFLOWS = 16,
	FLOW_FEATURES = 32,
};

struct sequence {
	VECTOR(uint64_t) vaddrs;
};

struct flow {
	uint8_t code[FLOW_CODE_BYTES];
	uint32_t entries[FLOW_FUNCTIONS + 1]; // and the end of the code
	uint8_t trace[FLOW_TRACE_BYTES];
	size_t trace_size;
	struct sequence executed; // less what overflows swallowed
	uint64_t overflows;
};

/** Fills @flow, whose sequence the caller frees. @features are of enum flow_feature. */
void generate_flow(struct flow *flow, uint64_t seed, unsigned features);
