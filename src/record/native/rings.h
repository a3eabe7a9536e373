// The rings that natively running tracepoints write to. The program can scribble on all of them.
#pragma once

#include "event/event.h"
#include "record/native/timeline.h"
#include "record/shared_memory.h"

struct ring_reader {
	struct event_batch batch; // without a sink while the ring is not open
	uint32_t pid, tid;
	uint64_t tail, head, time_ns;
};

/** All zeros is closed. */
struct event_rings {
	struct ptsight_segment *segment;
	int id;
	uint32_t ring_count, stream_count;
	VECTOR(struct ring_reader) readers; // by ring
	struct timeline timeline;
	struct life_sign life;
	int mailbox;		       // see struct ptsight_mailbox; or -1
	uint64_t lost[PTSIGHT_LOSSES]; // as far as they have been passed on
	uint64_t reaped_ns;
	bool is_broken;
	bool is_busy; // some ring was well filled at the last look
};

int event_rings_open(struct event_rings *rings, struct ptsight_error *error);

/** Comes before the program runs. @wants_code asks for the code that its sites become. */
int event_rings_start(struct event_rings *rings, struct trace_clock clock, bool wants_code,
		      struct ptsight_error *error);

/** Tells the tracepoints of this process's descendants of a segment, or PTSIGHT_LIMIT_QEMU. */
void tracepoints_announce(uint32_t id);

/** Stores the next process that has tracepoints and cannot reach the rings; false for none. */
bool event_rings_take_unreached(const struct event_rings *rings, uint32_t *pid);

/** Passes on what has been written. Returns 1 if there was anything. */
int event_rings_drain(struct event_rings *rings, struct sink sink, struct ptsight_error *error);

/** Tells whether any other process has the rings. */
bool event_rings_are_in_use(const struct event_rings *rings);

/** Returns why some events have not been recorded, nor counted, or NULL. */
const char *event_rings_problem(const struct event_rings *rings);

/** From now on, events are dropped. */
void event_rings_close(struct event_rings *rings);
