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
	uint64_t start_tick;
	bool may_have_idled; // since then, as it is not the first core to run
	enum predictor predictor;

	// The latest instruction, which ends when the next one shows where it led.
	struct guest_insn last;
	uint64_t last_tick, last_line_number;
	uint64_t
		event_tick; // if it is an m5op that may carry an event, that of its PseudoInst line
	bool awaits_micro_ops; // its own line has come, and none of theirs

	VECTOR(struct step) steps; // a branch's is added as soon as it is `last`
	size_t committed;	   // steps before this one wait for no commit
	uint64_t commit_tick;
	VECTOR(uint64_t) squashed; // the sequence numbers of mispredicts that are yet to commit

	uint64_t instructions; // with those that cannot be traced
	uint64_t outside, pseudo, system_calls;
	uint64_t shared_ticks; // instructions with the tick of the one before
};

/** Takes @event. An error's message does not name the line. */
int gem5_flow_take(struct gem5_flow *flow, const struct gem5_event *event, uint64_t line_number,
		   struct ptsight_error *error);

/** Ends a flow that has begun, before the first branch of which the log does not tell all. */
int gem5_flow_finish(struct gem5_flow *flow, struct ptsight_error *error);

/** Returns how many of the steps are final, which after gem5_flow_finish() is all. */
size_t gem5_flow_settle(struct gem5_flow *flow);

/** Forgets the first @count steps. */
void gem5_flow_drop(struct gem5_flow *flow, size_t count);

void gem5_flow_fini(struct gem5_flow *flow);
