// A tracer that a recorder feeds, in place of the hardware.
#pragma once

#include <ptsight/tracer.h>

#include "perfdata/record.h"
#include "record/software/ring.h"

/** What makes the packets. It makes them for every thread, whether that is traced or not. */
struct feeder {
	/**
	 * The next packets of @tid, which may be PTSIGHT_ALL_THREADS, are to start with a PSB, and
	 * to have enough of those for a ring of @ring_bytes.
	 */
	void (*restart)(void *context, uint32_t tid, uint64_t ring_bytes);
	void *context;
};

int tracer_open_fed(struct feeder feeder, struct ptsight_tracer **out, struct ptsight_error *error);

/**
 * Takes the next record of a software recording, whose first RECORD_EXEC names the process. This is
 * the function of a `struct sink`. Whenever the process stands still, all its packets have come.
 */
int tracer_take(void *context, const struct record *record, struct ptsight_error *error);

/** Returns the size of the ring of @tid, or 0 if that is not traced. */
uint64_t tracer_ring_bytes(const struct ptsight_tracer *tracer, uint32_t tid);

/** Returns the packets of a traced thread from their first PSB on, until the next record. */
struct ring_view tracer_packets(struct ptsight_tracer *tracer, uint32_t tid);
