// A run in syscall-emulation mode: one process, of which each core is a thread.
#pragma once

#include "input/gem5/cores.h"

struct emulation {
	struct cores *cores;
	struct guest_file *program; // NULL until the first Exec line
	struct guest_space space;
	struct guest_file *last_library;
	uint64_t last_library_start, last_library_end;
	uint32_t threads;
	bool is_dynamic, has_libraries;
	bool starts_late;    // what came before the log's first instruction is not known
	uint64_t start_tick; // from which cycles count
};

/** Prepares @core for @event, its first. */
int emulation_add_core(struct emulation *emulation, struct core *core,
		       const struct gem5_event *event, struct ptsight_error *error);

/** Takes @line if it tells of a library. */
int emulation_take_line(struct emulation *emulation, const struct gem5_line *line,
			struct ptsight_error *error);

void emulation_fini(struct emulation *emulation);
