// The simulated kernel's code and symbols, from the module's notes, its file and the user's.
#pragma once

#include "input/gem5/cores.h"
#include "input/gem5/sums.h"
#include "symbol/symbols.h"

struct simulated_kernel {
	uint64_t anchors[2], modules_start;
	VECTOR(struct guest_mapping) ranges;
	uint64_t code_bytes, vdso_bytes; // in that order in the file
	struct symbols of_modules;
	bool is_described;

	uint64_t switch_vaddr; // from which on the next task runs; 0 until it is loaded
};

/** Takes a note of the description that is about code. */
int simulated_kernel_take(struct simulated_kernel *kernel, const struct summed_record *note,
			  struct ptsight_error *error);

/** Gives its code to the guest, makes the kernel's folder, and plans the mapping. */
int simulated_kernel_load(struct simulated_kernel *kernel, struct cores *cores,
			  struct ptsight_error *error);

void simulated_kernel_fini(struct simulated_kernel *kernel);
