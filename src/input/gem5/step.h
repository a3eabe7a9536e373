// A simulated core's flow, as the steps that a trace must tell of.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum step_kind {
	STEP_START,   // the flow starts, or comes back from code that cannot be decoded
	STEP_IDLE,    // since that first start, the core has had no thread
	STEP_RESUME,  // it goes on after a system call, with no time lost
	STEP_SYSCALL, // it stops after this instruction
	STEP_STOP,    // it stops before this instruction
	// Branches:
	STEP_DIRECT,
	STEP_CONDITIONAL,
	STEP_INDIRECT,
	STEP_LEAVING, // an indirect one, into code that is not at hand
};

struct step {
	uint64_t vaddr;
	union {
		uint64_t target;     // of a branch
		uint64_t event_tick; // of the event at a STEP_STOP, or 0
	};
	uint64_t tick;
	uint64_t line_number;
	enum step_kind kind;
	bool is_taken, is_mispredicted;
};

static inline bool step_is_branch(const struct step *step)
{
	return step->kind >= STEP_DIRECT;
}
