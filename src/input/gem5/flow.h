// Following one core through its Exec and Branch lines, to make steps of them.
#pragma once

#include "input/gem5/event.h"
#include "input/gem5/guest.h"
#include "input/gem5/step.h"

/** Steps wait until there are this many, by when the log has shown its predictor and its clock. */
#define FLOW_WINDOW_STEPS 8192

enum predictor {
	PREDICTOR_UNSEEN,
	PREDICTOR_NONE,
	PREDICTOR_IN_STEP,   // a simple CPU's: a mispredict follows its branch's Exec line
	PREDICTOR_PIPELINED, // O3's: Exec has the tick of the fetch, and Branch that of the commit
};

struct gem5_flow {
	struct guest *guest;
	const struct guest_space *space;
	bool has_kernel;     // so interrupts come, and its code may change under the flow
	bool has_new_thread; // in syscall emulation, from the next instruction on
	uint64_t start_tick; // of that thread
	bool may_have_idled; // since then, as it is not the first core to run
	enum predictor predictor;

	// The latest instruction, which ends when the next one shows where it led. One without a
	// length is yet to run: the flow stands before it.
	struct guest_insn last;
	uint64_t last_tick, last_line_number;
	uint64_t hint;	       // for the stop at the next m5op, or 0
	bool awaits_micro_ops; // its own line has come, and none of theirs

	VECTOR(struct step) steps; // a branch's is added as soon as it is `last`
	uint64_t dropped;	   // steps that came before those
	size_t committed;	   // steps before this one wait for no commit
	uint64_t commit_tick;
	VECTOR(uint64_t) squashed; // the sequence numbers of mispredicts that are yet to commit

	uint64_t instructions; // with those that cannot be traced
	uint64_t outside, pseudo, system_calls, interrupts;
	uint64_t misfits, first_misfit; // where the kernel's code could not have led on as it did
	bool is_finished;
	uint64_t shared_ticks; // instructions with the tick of the one before
};

/** Takes @event. An error's message does not name the line. */
int gem5_flow_take(struct gem5_flow *flow, const struct gem5_event *event, uint64_t line_number,
		   struct ptsight_error *error);

/** Tells whether the flow may have reached @vaddr, with no other instruction run. */
bool gem5_flow_may_reach(const struct gem5_flow *flow, uint64_t vaddr);

/** Takes an interrupt or an exception that came at @vaddr. */
int gem5_flow_interrupt(struct gem5_flow *flow, uint64_t vaddr, uint64_t handler, uint64_t tick,
			struct ptsight_error *error);

/**
 * Stops the flow where it has reached @vaddr, and puts @hint there unless that is 0. Then
 * gem5_flow_go_on() has it stand before @vaddr, by a step of @kind and in the space that it has
 * then.
 */
int gem5_flow_stop(struct gem5_flow *flow, uint64_t vaddr, uint64_t hint,
		   struct ptsight_error *error);
int gem5_flow_go_on(struct gem5_flow *flow, enum step_kind kind, uint64_t vaddr,
		    struct ptsight_error *error);

/** Leaves a gap. The flow starts anew with its next instruction. */
int gem5_flow_lose(struct gem5_flow *flow, struct ptsight_error *error);

/** Returns how many steps there have been, but for a branch that is yet to lead somewhere. */
static inline uint64_t gem5_flow_count(const struct gem5_flow *flow)
{
	return flow->dropped + flow->steps.count - guest_is_branch(flow->last);
}

/** Ends a flow that has begun, before the first branch of which the log does not tell all. */
int gem5_flow_finish(struct gem5_flow *flow, struct ptsight_error *error);

/** Returns how many of the steps are final, which after gem5_flow_finish() is all. */
size_t gem5_flow_settle(struct gem5_flow *flow);

/** Forgets the first @count steps. */
void gem5_flow_drop(struct gem5_flow *flow, size_t count);

void gem5_flow_fini(struct gem5_flow *flow);
