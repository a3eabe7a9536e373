// What a simulator knows of its branch predictor. Each travels in an MNT packet, as a hint does.
//
// These values are part of the stored format: add kinds, and never change one.
#pragma once

#include "packet/hint.h"

enum prediction_kind {
	// The stream names every mispredicted branch, so all others were predicted. After each PSB.
	PREDICTIONS_KNOWN = 0x80,
	// The branch at this address is mispredicted the next time that it runs. This comes after
	// all outcomes and addresses of earlier branches, and before those of this and later ones.
	PREDICTION_MISSED = 0x81,
};

static inline uint64_t prediction_pack(enum prediction_kind kind, uint64_t vaddr)
{
	return hint_pack((enum hint_kind)kind, vaddr);
}

static inline bool hint_is_prediction(uint64_t payload)
{
	return (unsigned)hint_kind(payload) >= PREDICTIONS_KNOWN;
}
