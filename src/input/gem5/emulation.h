// A run in syscall-emulation mode, in which each core is a thread of one of the programs.
#pragma once

#include "base/map.h"
#include "input/gem5/cores.h"

struct emulated_process {
	struct guest_file *program;
	uint32_t pid;
	struct guest_space space;
	struct guest_mapping last_library;
	uint64_t remapped_tick; // when a library last took the place of another
	struct map calls; // by where they return to: its system calls that have started no thread
};

struct emulation {
	struct cores *cores;
	struct guest_file *program; // the first of the next; NULL until the first Exec line
	VECTOR(struct guest_file *) programs; // by the number of the core that starts each
	VECTOR(struct emulated_process *) processes;

	// The log does not say whose a mapping is, but its system call does.
	const struct core *last_caller;
	struct guest_mapping unclaimed; // if it has a file

	uint32_t threads;
	bool is_dynamic, has_libraries;
	bool starts_late;    // what came before the log's first instruction is not known
	uint64_t start_tick; // from which cycles count
};

/** Prepares @core for @event, if that is its first or follows a system call. */
int emulation_prepare(struct emulation *emulation, struct core *core,
		      const struct gem5_event *event, struct ptsight_error *error);

/** Notes that the last instruction of @core is a system call. */
int emulation_take_call(struct emulation *emulation, const struct core *core,
			struct ptsight_error *error);

/** Takes @line if it tells of a library. */
int emulation_take_line(struct emulation *emulation, const struct gem5_line *line,
			struct ptsight_error *error);

void emulation_fini(struct emulation *emulation);
