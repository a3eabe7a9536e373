// What the lines of gem5's Exec and Branch debug flags say.
#pragma once

#include "input/gem5/log.h"

#define GEM5_FLAGS "--debug-flags=ExecEnable,ExecUser,ExecKernel,ExecMacro,ExecFaulting,Branch"
#define GEM5_SYSTEM_FLAGS GEM5_FLAGS ",Faults,PseudoInst"

enum gem5_event_kind {
	GEM5_INSTRUCTION,
	GEM5_MICRO_OP,	   // `number` is its place in the instruction's microcode
	GEM5_MISPREDICTED, // `number` is the sequence number: 0 on the simple CPUs
	GEM5_COMMITTED,	   // likewise
};

struct gem5_event {
	enum gem5_event_kind kind;
	uint64_t tick, vaddr, number;
	uint64_t thread;  // within the core
	const char *core; // its name, without a NUL
	size_t core_length;
	bool is_m5op;
};

/** Returns false for a line that says nothing of the flow. */
bool gem5_event_parse(const struct gem5_line *line, struct gem5_event *event);
