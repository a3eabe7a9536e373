// How well a file's code fits the packets that have been decoded against it.
#pragma once

#include "flow/graph.h"

/** Counts of a module's blocks. */
struct fit {
	uint64_t reached;
	uint64_t astray; // they start within an instruction, or are called and start no function
	uint64_t mismatched; // the packets did not fit their branch
	bool is_guess;	     // see module_is_guess()
};

struct fits {
	VECTOR(struct fit) by_module;
};

/** Measures the user code of the unverified files in @graph. Returns false without memory. */
bool fits_measure(struct fits *fits, const struct graph *graph);

/** Returns 0 if @fit may be the right file's; else a number that is lower for a worse one. */
uint64_t fit_refutes(struct fit fit);
