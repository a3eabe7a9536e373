// The records of a simulated run: one process, with a thread and a stream for each core.
#pragma once

#include "input/gem5/guest.h"
#include "input/gem5/packer.h"
#include "perfdata/record.h"

#define SIMULATED_PID 100 // as gem5 numbers its first process
#define TICKS_PER_NS 1000
#define MAX_PERIOD_TICKS 1000000000

struct simulation {
	struct sink sink;
	uint64_t period_ticks; // of the cores' clock
	struct tsc_clock clock;
	uint32_t threads;
};

struct simulated_thread {
	uint32_t tid; // 0 until it has started
	uint64_t offset;
	struct packer packer;
};

/** Sends the header and the mappings. The sink and the period must be set. */
int simulation_begin(struct simulation *simulation, const char *backend, const struct guest *guest,
		     struct ptsight_error *error);

/** Sends the header of a trace that has only events. @program may be NULL. */
int simulation_begin_without_flow(struct simulation *simulation, const char *backend,
				  const char *program, struct ptsight_error *error);

int simulation_start_thread(struct simulation *simulation, struct simulated_thread *thread,
			    const char *core, struct ptsight_error *error);

int simulation_add_steps(struct simulation *simulation, struct simulated_thread *thread,
			 const struct step *steps, size_t count, struct ptsight_error *error);

int simulation_end_thread(struct simulation *simulation, struct simulated_thread *thread,
			  struct ptsight_error *error);
