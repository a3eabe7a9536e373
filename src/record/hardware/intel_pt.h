// The kernel's intel_pt unit: what it can do, and the config word that asks for it.
#pragma once

#include "record/hardware/machine.h"

struct intel_pt {
	uint32_t type;
	unsigned address_ranges;
	struct trace_config config; // but for `control`
};

/** Fails with the reason if the kernel offers no PT. */
int intel_pt_find(struct intel_pt *unit, struct ptsight_error *error);

/** Returns the flag, number or mask of the file @name in caps/; 0 if there is none. */
uint64_t intel_pt_capability(const char *name);

/**
 * Makes the config of the defaults with @terms, which may be NULL, laid over them. @psb_period is
 * the default for that term, or the nearest that the CPU allows.
 */
int intel_pt_configure(const char *terms, bool with_cycles, unsigned psb_period, uint64_t *config,
		       struct ptsight_error *error);
