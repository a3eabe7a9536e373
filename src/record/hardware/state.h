// The state of a hardware recording, for the files that make up this back end.
#pragma once

#include "record/hardware/breakpoints.h"
#include "record/hardware/drainer.h"
#include "record/hardware/execs.h"
#include "record/hardware/hold.h"
#include "record/hardware/plan.h"
#include "record/hardware/stream.h"
#include "record/hardware/turns.h"
#include "record/hardware/witness.h"
#include "record/launch.h"

/** What is known of the CPU of one channel. */
struct lane {
	struct packet_stream stream;
	struct turns turns;
	struct witness witness;
	bool is_busy;	      // a traced thread has its turn
	uint64_t ended_ns;    // of the first turn since packets were last published, or 0
	uint64_t published;   // how far the kernel has said that the packets reach
	uint64_t complete_ns; // the packets of all turns up to here have been sent
	uint64_t moved_ns;    // when packets last came, or were asked for
	bool was_full;	      // its ring of records, when the last one came
};

struct hardware {
	struct recorder *recorder;
	enum backend backend;
	struct plan plan;
	struct events events;
	struct drainer drainer;
	struct lane *lanes; // one for each channel
	size_t lane_count;
	struct breakpoints breakpoints;
	struct map family; // when all is traced, the processes whose marks count
	struct execs execs;
	struct child child;
	struct hold hold;

	bool started, recording;
	bool tracing; // not between --stop and --start
	uint64_t traced_from_ns,
		traced_until_ns; // the latest span in which the leads were surely on
	bool has_threads;
	bool may_lack_threads; // some started while the events were being opened
	bool has_lost_hits, has_lost_records, has_holes;
	uint64_t round_ns;
	uint64_t triggers, starts, missed_starts, lost_records;
	uint8_t scratch[MAX_KERNEL_RECORD_BYTES];
};

// target.c

/** Plans and opens the events, for a child that waits, a running process or all of them. */
int target_open(struct hardware *hard, struct ptsight_error *error);

/** Sends the names and mappings that are older than the events, as of @time_ns. */
int target_describe(struct hardware *hard, uint64_t time_ns, struct ptsight_error *error);

// drain.c

/** Returns the time by the sideband's clock. */
uint64_t drain_now_ns(const struct hardware *hard);

/** Passes on a record of the sideband, whether the kernel made it or not. */
int drain_pass(struct hardware *hard, struct record *record, struct ptsight_error *error);

/** Switches tracing. drain_rings() must follow before it is switched again. */
void drain_switch(struct hardware *hard, bool on);

/** Passes on what the rings hold; in a flight recording, only the sideband. */
int drain_rings(struct hardware *hard, struct ptsight_error *error);

/** Reports what was lost at the very end. */
int drain_last_losses(struct hardware *hard, struct ptsight_error *error);

/** Passes on the latest packets of a flight recording. */
int drain_snapshot(struct hardware *hard, struct ptsight_error *error);
