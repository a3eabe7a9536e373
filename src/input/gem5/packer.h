// Encoding a simulated core's steps as cycle-accurate Intel PT.
#pragma once

#include "base/vector.h"
#include "input/gem5/step.h"

struct packer {
	uint8_t core_ratio; // for CBR packets
	bool knows_predictions;

	VECTOR(uint8_t) packets; // whole ones; the owner takes them away
	size_t bytes_to_psb;
	uint64_t tsc; // as of the last packet. It counts the core's cycles
	uint64_t last_ip;
};

/** Adds @step, which happened at @tsc. Returns false if memory ran out. */
bool packer_add(struct packer *packer, const struct step *step, uint64_t tsc);

/** Pads the packets as a RECORD_TRACE needs them. */
void packer_pad(struct packer *packer);
