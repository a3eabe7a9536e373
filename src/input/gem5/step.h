// A simulated core's flow, as the steps that a trace must tell of.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum step_kind {
	STEP_START,	// the flow starts, or comes back from a halt or code that cannot be decoded
	STEP_IDLE,	// since that first start, the core has had no thread
	STEP_INTERRUPT, // before this instruction; an exception too
	// The log of a pipelined core does not say when these happen:
	STEP_ENTER,   // the core's next thread starts or goes on
	STEP_RESUME,  // it goes on after a system call, with no time lost
	STEP_SYSCALL, // it stops after this instruction
	STEP_STOP,    // it stops before this instruction
	STEP_LOST,    // having stopped, it has run code that is not at hand
	STEP_FAR,     // a system call or a return from the kernel, in a full system
	// Branches:
	STEP_DIRECT,
	STEP_CONDITIONAL,
	STEP_INDIRECT,
	STEP_LEAVING, // an indirect one, into code that is not at hand
};

struct step {
	uint64_t vaddr;
	union {
		uint64_t target; // of a branch or an interrupt
		uint64_t hint;	 // to follow a STEP_STOP or a STEP_SYSCALL, or 0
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
