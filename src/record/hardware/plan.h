// From the options and the machine to the events that are to be opened.
#pragma once

#include "record/hardware/events.h"
#include "record/hardware/filter.h"

struct plan {
	struct event_plan events;
	struct cpu_list cpus;
	struct setup setup; // but for its clock
	char filter[FILTER_BYTES];
	bool can_flush; // the events take filters, even if they have none
	bool counts_branches;
	bool is_live;
	size_t wanted_bytes; // of the ring that matters: packets, or else samples
	size_t ring_bytes;   // as far as they can be had
};

/** Plans for BACKEND_PT or BACKEND_LBR. @program is the executable's real path, or "". */
int plan_make(struct plan *plan, enum backend backend, const struct recorder_options *options,
	      const char *program, struct ptsight_error *error);

/** Plans PT with overwritten rings that each follow one thread, whose sizes are left open. */
int plan_make_for_thread(struct plan *plan, struct ptsight_error *error);

void auto_plan(struct plan *plan);

/** Halves the rings; false if they are as small as they can be. */
bool plan_shrink(struct plan *plan);

/** Returns what each CPU would lock if it had the rings that are wanted. */
size_t plan_wanted_lock_bytes(const struct plan *plan);

/** Fails, with the remedy, if the rings of PT are too small to expect no loss. */
int plan_check_rings(const struct plan *plan, struct ptsight_error *error);

/** Stores the clock of the planned events' timestamps, which must be one that packets share. */
int plan_read_clock(struct plan *plan, const struct events *events, struct ptsight_error *error);
