// A run in full-system mode: which task each core runs, and where it is interrupted.
#pragma once

#include "input/gem5/kernel_code.h"
#include "input/gem5/tasks.h"

#define VECTORS 256

struct cpu {
	uint16_t number;
	uint64_t apic_id, file_name;
	bool is_described;
	struct task *task;
	struct task *next; // unless NULL, it is switching to this one
	bool leaves_dead_task;
	struct core *core; // whose Exec lines are its own at present, or NULL
};

/** An interrupt or an exception whose handler is yet to be seen. */
struct fault {
	uint64_t vaddr, vector, tick, line_number;
};

struct system {
	struct cores *cores;
	struct sums sums;
	bool has_notes;
	struct simulated_kernel kernel;
	struct simulated_tasks tasks;
	struct map cpus; // by number
	uint64_t gates[VECTORS];
	struct map gate_set;
	VECTOR(struct fault) faults;

	// A window lasts while Exec lines are logged without a break.
	uint32_t window; // counts them
	bool is_in_window;
	bool may_pause; // gem5 has been asked to switch CPUs, or to exit
	bool has_ended; // the module tells no more
	uint64_t early,
		unplaced; // instructions before the description; interrupts of unknown place
};

/** Takes an m5op of the log, and fills in its CPU if it can. */
int system_take_m5op(struct system *system, struct m5op *m5op, struct ptsight_error *error);

/** Takes @line if it tells of an interrupt or an exception. */
int system_take_line(struct system *system, const struct gem5_line *line, uint64_t line_number,
		     struct ptsight_error *error);

/** Prepares the flow of @core for @event. Returns 1, or 0 if that is to be left out. */
int system_prepare(struct system *system, struct core *core, const struct gem5_event *event,
		   struct ptsight_error *error);

/** Ends the flows of all cores. */
int system_end_window(struct system *system, struct ptsight_error *error);

void system_fini(struct system *system);
