// The log's cores, and the order in which their steps and the sideband go into the trace. A step
// is final only some lines after it is known, and a thread may move to another core, so whatever
// depends on steps waits on an agenda until they have been sent.
#pragma once

#include "base/arena.h"
#include "input/gem5/flow.h"
#include "input/gem5/simulation.h"

struct cpu;
struct emulated_process;

struct core {
	char *name;
	size_t name_length;
	uint16_t number;
	struct gem5_flow flow;
	uint64_t log_tick;		 // how far the log had come at its last instruction
	struct simulated_thread *thread; // whose steps are the next to be sent
	struct cpu *cpu;		 // in a full system: the kernel's CPU that it is, or NULL

	// In syscall emulation: whose instruction it has run last.
	struct emulated_process *process;
	struct simulated_thread *occupant;
};

enum item_kind {
	ITEM_RECORD,
	ITEM_MAP,   // of the process `record.pid`
	ITEM_STEPS, // nothing but those that it waits for
	ITEM_TURN,  // the core's next steps are `thread`'s
	ITEM_EXIT,  // of `thread`
};

struct item {
	enum item_kind kind;
	struct core *core; // whose steps so far go first, or NULL
	struct simulated_thread *thread;
	struct record record; // its text must last
	struct guest_mapping mapping;
	uint64_t steps;
};

struct cores {
	struct guest *guest;
	struct simulation simulation;
	VECTOR(struct core *) all;
	size_t last; // the one that was found last
	VECTOR(struct item) agenda;
	VECTOR(struct simulated_thread *) threads;
	struct arena names;
};

/** Returns the core of @event, a new one if need be; or NULL. */
struct core *cores_find(struct cores *cores, const struct gem5_event *event,
			struct ptsight_error *error);

/** Returns the number that ends the name of @core, or the last part of it that has one; or 0. */
uint64_t core_id(const struct core *core);

/** Returns a thread that lasts as long as @cores, or NULL without memory. */
struct simulated_thread *cores_new_thread(struct cores *cores, uint32_t pid, uint32_t tid);

/** Puts @item on the agenda, with a copy of its record's text. */
int cores_plan(struct cores *cores, struct item item, struct ptsight_error *error);

/** Sends all that is final. The simulation must have begun. */
int cores_send(struct cores *cores, struct ptsight_error *error);

void cores_fini(struct cores *cores);
