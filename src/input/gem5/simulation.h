// The records of a simulated run.
#pragma once

#include "input/gem5/guest.h"
#include "input/gem5/packer.h"
#include "perfdata/record.h"

#define SIMULATED_PID 100 // as gem5 numbers its first process
#define TICKS_PER_NS 1000
#define MAX_PERIOD_TICKS 1000000000

struct simulation {
	struct sink sink;
	uint64_t period_ticks; // of the cores' clock; it has begun once it has one
	struct tsc_clock clock;
	uint32_t streams;
	bool has_sent_vdso;
};

struct simulated_thread {
	uint32_t pid, tid;
	uint32_t stream;
	uint64_t offset; // 0 until it has one
	struct packer packer;
};

/** Sends the header. @command may be NULL. */
int simulation_begin(struct simulation *simulation, uint64_t period_ticks, const char *command,
		     bool has_kernel, struct ptsight_error *error);

/** Sends the header of a trace that has only events. @command may be NULL. */
int simulation_begin_without_flow(struct simulation *simulation, const char *command,
				  struct ptsight_error *error);

/** Sends a mapping of the process @pid, and its tracepoints as they are patched. */
int simulation_map(struct simulation *simulation, uint32_t pid, const struct guest_mapping *mapping,
		   struct ptsight_error *error);

int simulation_add_steps(struct simulation *simulation, struct simulated_thread *thread,
			 const struct step *steps, size_t count, struct ptsight_error *error);

/** Frees the thread's packets too. */
int simulation_end_thread(struct simulation *simulation, struct simulated_thread *thread,
			  struct ptsight_error *error);
