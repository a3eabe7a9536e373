// The fast loops over a log whose calls are held. Such a log is nearly all outcomes and targets.
// Each loop takes those from @at on, and returns where it stopped: at any other entry, or from
// @stop on. They need AVX2 and BMI2.
#pragma once

#include "packet/feed.h"

/** A step may take so many bytes beyond its start. */
#define LOG_RUN_MARGIN_BYTES 48

/** Packets under way. The outcomes that are not written yet have the newest in the lowest bit. */
struct packet_run {
	uint8_t *out;
	uint64_t last_ip;
	uint64_t outcomes;
	unsigned count;
};

const uint8_t *log_run_encode(struct packet_run *run, const uint8_t *at, const uint8_t *stop);
const uint8_t *log_run_feed(struct feed *feed, const uint8_t *at, const uint8_t *stop);
