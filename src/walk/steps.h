// The flow as a series of steps, each a run of instructions with the branch that ends it: what
// anything needs that looks at single branches.
#pragma once

#include "stack/frames.h"
#include "trace/trace.h"

#define MAX_MISSES_AHEAD 64
#define ALL_STEPS (BRANCH | BRANCH_NOT_TAKEN)
#define TAIL_JUMPS (1u << 16) // as a sink's wish: every jump that may leave its function

enum prediction_source {
	PREDICTION_NONE,
	PREDICTION_HARDWARE,
	PREDICTION_SIMULATED,
	PREDICTION_MODELLED,
};

struct step {
	struct place place;
	unsigned count;	   // of its instructions that ran; 0 for a branch that is none of them
	unsigned flags;	   // of enum branch_flag; without BRANCH, the flow just goes on or is lost
	uint64_t from, to; // 0 where tracing is off
	uint64_t next;	   // the address after `from`
	bool took_packet;  // so the clock, as it is now, is the branch's own
};

/** Tells whether @step ends in a branch, taken or not, whose target is known. */
static inline bool step_is_branch(const struct step *step)
{
	return step->flags & BRANCH && step->to && (step->count || step->flags & BRANCH_ABORT);
}

#define NOT_DIGESTED 1 // as the id of a block

/** By index, a number for the branch of each block; 0 until the sink has seen that. */
struct block_ids {
	VECTOR(uint64_t) all;
};

/** A hash of a thread's branches. The sink gets the step that would bring `count` to `limit`. */
struct digest {
	uint64_t hash, count, limit;
};

/** @outcome is BRANCH_NOT_TAKEN or 0, unless the branch is an indirect call or jump. */
static inline void digest_add(struct digest *digest, uint64_t id, uint64_t outcome)
{
	digest->hash = hash_mix(digest->hash, id + outcome);
	digest->count++;
}

/** One thread's side. */
struct stepper {
	const struct trace_thread *thread;
	const struct step_sink *sink;
	void *context;		 // the sink's
	struct stack *stack;	 // the thread's, if the sink wants it; as before the step at hand
	const struct move *move; // of that step, until the stack has followed it; or NULL

	uint64_t instructions; // before the step at hand
	uint64_t vaddr;	       // where the last one led, or else left off
	spent_t spent;
	bool in_transaction;
	struct step pending;
	struct digest digest;

	struct predictor *predictor;
	bool knows_predictions;
	uint64_t misses[MAX_MISSES_AHEAD];
	unsigned miss_count;
};

/** What takes steps. A function that returns false has run out of memory. Only step() is needed. */
struct step_sink {
	void *context;
	bool (*step)(void *context, struct stepper *thread, const struct step *step);
	bool (*note)(void *context, struct stepper *thread, const struct packet_note *note);
	bool (*gap)(void *context, struct stepper *thread, enum gap_kind kind);
	/** The thread's stack is no more; with @for_good, its `context` must be freed. */
	void (*end)(void *context, struct stepper *thread, bool for_good);

	unsigned wanted; // a step may be left out if it is ordinary and has none of these flags
	// With these, an ordinary step may be left out too if it is NOT_DIGESTED, or has been added
	// to the digest. That is never an indirect call or jump.
	const struct block_ids *ids;
	/** The flow has stopped at the event whose time has these low bits. */
	bool (*event)(void *context, struct stepper *thread, uint64_t time);
	bool wants_stack;
	bool predicts;			// by the model, whatever the trace knows
	enum prediction_source *source; // is set once a step has a prediction
};

/** Has the stack follow the step at hand now, rather than once the sink has returned. */
static inline void stepper_follow(struct stepper *stepper)
{
	const struct move *move = TAKE(stepper->move);
	if (move && stepper->stack && !stack_move_uncounted(stepper->stack, move))
		stack_move(stepper->stack, move);
}

/** Tells whether the next steps will be the same as those of a stepper that has just been made. */
static inline bool stepper_is_at_rest(const struct stepper *stepper)
{
	return !stepper->pending.count && !stepper->in_transaction && !stepper->knows_predictions;
}

// These follow the listener's functions, and return false without memory.
bool stepper_ran(struct stepper *stepper, const struct graph *graph, struct place place,
		 unsigned count, enum way way);
bool stepper_moved(struct stepper *stepper, const struct move *move);
bool stepper_departed(struct stepper *stepper, struct departure left, uint64_t vaddr,
		      bool ends_trace);
bool stepper_noted(struct stepper *stepper, const struct packet_note *note);
bool stepper_lost(struct stepper *stepper, enum gap_kind kind);
bool stepper_hinted(struct stepper *stepper, uint64_t payload);

/** As stepper_ran() and stepper_moved(), for a whole block. @to is 0 for a direct branch. */
bool stepper_stepped(struct stepper *stepper, const struct graph *graph, struct place from,
		     uint64_t to, bool is_not_taken);

/** Advances @decoder as far as only ordinary blocks run. Returns false without memory. */
bool stepper_walk_fast(struct stepper *stepper, struct decoder *decoder);

/** Ends the thread's program, or with @for_good the thread. */
void stepper_end(struct stepper *stepper, bool for_good);
