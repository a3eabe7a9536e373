// Turning the Exec, Branch and PseudoInst log of gem5 into the records of a trace.
#pragma once

#include "perfdata/record.h"

struct gem5_options {
	const char *log_path; // "-" is standard input
	const char *payload_folder;
	const char *const *elf_paths; // the program, and then libraries, for their tracepoints
	size_t elf_count;
	uint64_t elf_bias;	    // of the program
	const char *symfs;	    // what the simulated machine has at /, or ""
	const char *kernel_symbols; // a vmlinux or a list, for a full system
	const char *kernel_folder;  // to make for one
	uint64_t period_ticks;	    // 0: find it from the log
	uint64_t start_tick;	    // cycles count from here
	bool allows_cut;

	void (*warn)(const char *message);
};

#define gem5_warn(options, ...) (options)->warn(FORMATTED(__VA_ARGS__))

struct gem5_result {
	uint64_t period_ticks;
	uint32_t cores, predicting_cores; // none without Exec lines
	uint64_t events;
	bool has_kernel;
	uint64_t instructions, m5ops, interrupts; // gem5 counts all three as instructions
};

int gem5_import(const struct gem5_options *options, struct sink sink, struct gem5_result *result,
		struct ptsight_error *error);
