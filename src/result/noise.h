// How much two runs could differ by their conditions alone. docs/diff.md has the rules.
#pragma once

#include "result/diff.h"

/** All zeros: the runs were comparable, or nothing is known against that. */
struct noise {
	const char *cause, *remedy;
	bool sways_library; // addresses or the CPU, by which the C library picks its paths
	bool has_other_cpu;
	bool sways_loader;  // the CPU or the environment, both of which it searches through
	bool is_unbounded;  // threads raced, and nothing else has changed
	uint64_t allowance; // for the rest of the unchanged code
};

/** The growth of some functions that the conditions could explain. All zeros is none. */
struct noise_sum {
	uint64_t in_library, elsewhere;
};

struct noise noise_find(const struct diff *diff);

void noise_add(struct noise_sum *sum, const struct noise *noise,
	       const struct comparison *comparison, const struct compared *function);

static inline uint64_t noise_total(const struct noise *noise, struct noise_sum sum)
{
	return noise->is_unbounded ? UINT64_MAX
				   : sum.in_library + MIN(sum.elsewhere, noise->allowance);
}
