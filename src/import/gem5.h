// Turning the Exec and Branch log of gem5 into the records of a trace.
#pragma once

#include "perfdata/record.h"

struct gem5_options {
	const char *log_path; // "-" is standard input
	const char *elf_path;
	uint64_t elf_bias;
	uint64_t period_ticks; // 0: find it from the log
	uint64_t start_tick;   // cycles count from here
	bool allows_cut;

	void (*warn)(const char *message);
};

struct gem5_result {
	uint64_t period_ticks;
	uint32_t cores, predicting_cores;
};

int gem5_import(const struct gem5_options *options, struct sink sink, struct gem5_result *result,
		struct ptsight_error *error);
