// The tokeniser's fast loops. Each takes a run of the common packets (PAD, TNT, TIP, MTC and short
// CYC) from @at on, and returns where it stopped: at any other packet, or near the window's end.
#pragma once

#include "packet/tokenise.h"

/** A run stops this far from the end, so that none of its steps needs a bounds check. */
#define RUN_MARGIN_BYTES 19

static inline void batch_add_stamp(struct batch *batch, const struct timing *timing, uint32_t event)
{
	batch->stamps[batch->stamp_count++] =
		(struct stamp){ timing->spent, timing->tsc, event, timing->cyc_marks };
}

/** Tells whether a CYC of two bytes is at @packet. One that may hide an OVF does not count
 * (SKD007). */
static inline bool is_short_cyc(const uint8_t *packet)
{
	return (packet[0] & 7) == 7 && !(packet[1] & 1) &&
	       (packet[1] != HEADER_EXTENDED || packet[2] != EXTENDED_OVF);
}

/** Takes an MTC, or a CYC of one or two bytes. */
static ALWAYS_INLINE void run_take_time(struct timing *timing, const uint8_t *packet,
					struct batch *batch, uint32_t event)
{
	if (*packet == HEADER_MTC)
		timing_take_mtc(timing, packet[1]);
	else
		timing_take_cyc(timing, *packet >> 3 | (-(*packet >> 2 & 1u) & packet[1]) << 4);
	batch_add_stamp(batch, timing, event);
}

size_t run_scalar(const uint8_t *bytes, size_t at, size_t size, struct tokeniser *tokeniser,
		  struct batch *batch);

size_t run_avx512(const uint8_t *bytes, size_t at, size_t size, struct tokeniser *tokeniser,
		  struct batch *batch);

/** What a step would do if a packet started at each byte of a window. */
struct byte_classes {
	// How many PADs and short TNTs follow, up to 8.
	uint8_t singles[WINDOW_BYTES + WINDOW_SLACK_BYTES];
	// Their length and that of the common packet after them, if there is one.
	uint8_t steps[WINDOW_BYTES + WINDOW_SLACK_BYTES];
	union {
		// The byte's outcome bits, if it is a short TNT.
		uint8_t masks[WINDOW_BYTES + WINDOW_SLACK_BYTES];
		// With cycles: how far it is to the end of the PADs and the CYC.
		uint8_t flows[WINDOW_BYTES + WINDOW_SLACK_BYTES];
	};
};

void classify_avx2(struct byte_classes *classes, const uint8_t *bytes, size_t size);
size_t run_avx2(const struct byte_classes *classes, const uint8_t *bytes, size_t at, size_t size,
		struct tokeniser *tokeniser, struct batch *batch);

// The same for a window in which most packets follow a CYC. There the singles are only PADs, a step
// takes a CYC and a short TNT or a TIP after those.
void classify_cycles_avx2(struct byte_classes *classes, const uint8_t *bytes, size_t size);
size_t run_cycles_avx2(const struct byte_classes *classes, const uint8_t *bytes, size_t at,
		       size_t size, struct tokeniser *tokeniser, struct batch *batch);
