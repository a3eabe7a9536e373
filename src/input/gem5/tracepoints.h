// Making events of a log's m5ops, the payload files, and the definitions in the ELF files.
#pragma once

#include "base/arena.h"
#include "input/gem5/gem5.h"
#include "input/gem5/payloads.h"
#include "input/gem5/sites.h"
#include "input/gem5/sums.h"

struct definition_text {
	const char *text;
	uint16_t size;
	bool is_kernels; // it came in a payload file
	bool is_sent;
};

/** What is known of a thread so far. */
struct known_thread {
	uint32_t pid;	  // or NO_THREAD
	struct m5op sure; // one of its own that no other core can have run, if that has a tid
	bool is_named;
};

/** Some of the log's m5ops that could not be used. */
struct misfits {
	uint64_t count;
	uint64_t line_number, value; // of the first
};

struct tracepoint_run {
	const char *log_name;
	struct m5ops *m5ops;
	bool has_emulated_flow; // in which threads have the ids that the cores gave them
	bool has_kernel_flow;	// in which idle tasks have ids of their own
};

struct tracepoints {
	const struct gem5_options *options;
	struct tracepoint_run run;
	struct arena memory;
	VECTOR(struct image *) images;
	struct payloads payloads;
	struct sums sums;
	struct map definitions; // struct definition_text, by id
	struct map threads;	// struct known_thread, by tid
	uint32_t only_pid;	// of all programs' payload files; 0 if there is none, or NO_THREAD
	struct map missing_files; // a set of the addresses of their names

	uint64_t events, program_events; // with a definition, and with one from an ELF file
	struct misfits unknown_ids, unknown_files, cut_payloads;
};

/** Reads the definitions of the ELF files. Always call tracepoints_fini(). */
int tracepoints_init(struct tracepoints *tracepoints, const struct gem5_options *options,
		     struct ptsight_error *error);
void tracepoints_fini(struct tracepoints *tracepoints);

/** Adds the definitions of @sites, whose image must last. */
int tracepoints_define(struct tracepoints *tracepoints, const struct sites *sites,
		       struct ptsight_error *error);

/** Sends the events of @run, warns of the rest, and clears *@is_whole if the log ends early. */
int tracepoints_send(struct tracepoints *tracepoints, const struct tracepoint_run *run,
		     struct sink sink, bool *is_whole, struct ptsight_error *error);
