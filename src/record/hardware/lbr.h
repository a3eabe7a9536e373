// The units that keep a stack of the latest branches: Intel's LBR, and AMD's LBRv2 and BRS.
#pragma once

#include "record/hardware/machine.h"

struct lbr {
	unsigned depth; // of the deepest kind of core
	bool is_hybrid;
	bool counts_branches; // its period is in taken branches, not in cycles
	uint32_t type;	      // of the event to sample
	uint64_t config;
};

/** Adds the CPUs that have branch stacks to @cpus, or fails with the reason if none has. */
int lbr_find(struct lbr *lbr, struct cpu_list *cpus, struct ptsight_error *error);
