// The tokeniser's fast loops. Each takes a run of the common packets (PAD, TNT, TIP, MTC and short
// CYC) from @at on, and returns where it stopped: at any other packet, or near the window's end.
#pragma once

#include "packet/tokenise.h"

/** A run stops this far from the end, so that none of its steps needs a bounds check. */
#define RUN_MARGIN_BYTES 17

size_t run_scalar(const uint8_t *bytes, size_t at, size_t size, uint64_t *last_ip,
		  struct batch *batch);

/** What a step would do if a packet started at each byte of a window. */
struct survey {
	// How many one-byte packets follow, up to 8.
	uint8_t singles[WINDOW_BYTES + WINDOW_SLACK_BYTES];
	// Their length and that of the common packet after them, if there is one.
	uint8_t steps[WINDOW_BYTES + WINDOW_SLACK_BYTES];
	// The byte's outcome bits, if it is a short TNT.
	uint8_t masks[WINDOW_BYTES + WINDOW_SLACK_BYTES];
};

void survey_avx2(struct survey *survey, const uint8_t *bytes, size_t size);
size_t run_avx2(const struct survey *survey, const uint8_t *bytes, size_t at, size_t size,
		uint64_t *last_ip, struct batch *batch);
