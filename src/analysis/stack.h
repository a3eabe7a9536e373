// One thread's shadow call stack, and the instructions and calls that it charges to functions.
//
// The top frame's function is always the one that runs. docs/stacks.md gives the rules.
#pragma once

#include "analysis/tree.h"
#include "flow/decoder.h"

#define MAX_STACK_FRAMES (16u << 20)

enum frame_kind {
	FRAME_CALL,
	FRAME_TAIL,    // jumped to from the frame beneath, and gone when that one returns
	FRAME_LOCAL,   // a call within one function, as in a retpoline
	FRAME_ROOT,    // nothing is known of its caller
	FRAME_SIGNAL,  // FUNCTION_SIGNAL; it "returns" to the interrupted instruction
	FRAME_HANDLER, // above FRAME_SIGNAL
	FRAME_BASE,    // beneath all others
};

struct frame {
	uint64_t return_vaddr; // 0 if unknown
	uint64_t sp;	       // before the call, or 0 if no hint has told
	// The function's total when the frame opened, less the time then. Closing overwrites what
	// recursive frames added, and so counts each instruction once.
	uint64_t total_base;
	uint32_t function;
	uint32_t node;
	uint32_t caller; // for a tail frame or a root; otherwise the function beneath
	uint8_t kind;
	bool is_outermost; // a root that was entered at its start, so that no caller is missing
	bool lazy; // on its way through the dynamic linker to the function that was really called
};

struct tally {
	uint64_t self, total;
};

/** A call stack that waits for the thread to come back to it. */
struct suspended {
	struct frame *frames; // from FRAME_BASE up
	size_t depth;	      // the index of the top one
	uint64_t lowest_sp, highest_sp;
};

/** The stacks that any thread of a process has suspended, each as it was last seen. */
struct sightings {
	struct map by_root; // from the stack pointer of the outermost frame to a struct suspended
};

struct stack {
	struct frame *top;
	struct frame *limit; // the last frame that there is room for
	struct frame *frames;
	uint64_t now;	       // instructions so far: this thread's clock
	uint64_t charged;      // the time up to which they are charged
	struct tally *tallies; // by function; the owner keeps it large enough
	struct tree *tree;     // or NULL
	struct map edges;      // from key_of_pair(caller, callee) to calls
	const struct modules *modules;
	bool failed; // memory ran out, or the stack outgrew MAX_STACK_FRAMES

	VECTOR(struct suspended) suspended; // the most recent last
	struct sightings *sightings;	    // shared with the other threads of the process

	// Hints for the next move that a packet decides.
	bool is_hinted; // the stream has hints, so their absence means something too
	bool has_hints;
	VECTOR(uint64_t) frame_hints;
	uint64_t landing_sp;
	bool enters_handler, leaves_handler;
};

bool stack_init(struct stack *stack, const struct modules *modules, struct tree *tree,
		struct sightings *sightings);
void stack_fini(struct stack *stack);

void sightings_fini(struct sightings *sightings);

/** Follows a move of the decoder's. */
void stack_move(struct stack *stack, const struct move *move);

/** As stack_move(), for a jump that stays on this stack. */
void stack_jump(struct stack *stack, const struct block *to, bool indirect);

void stack_hint(struct stack *stack, uint64_t payload);

/** Closes every frame and forgets all stacks, as after a gap or an exec. */
void stack_reset(struct stack *stack);

/** Returns a copy of the frames for the child of a fork; they are NULL without memory. */
struct suspended stack_copy(struct stack *stack);

/** Takes over @copy as the stack of a thread that has none yet. */
void stack_adopt(struct stack *stack, struct suspended copy);

/** Turns @tallies, a copy of the stack's own, into what they would be if all frames closed now. */
void stack_settle(const struct stack *stack, struct tally *tallies);

/** Charges the instructions up to now to the top frame. */
static inline void stack_charge(struct stack *stack)
{
	uint64_t elapsed = stack->now - stack->charged;
	stack->tallies[stack->top->function].self += elapsed;
	if (stack->tree)
		stack->tree->nodes[stack->top->node].self += elapsed;
	stack->charged = stack->now;
}

static inline uint32_t frame_caller(const struct frame *frame)
{
	if (frame->kind == FRAME_TAIL || frame->kind == FRAME_ROOT || frame->kind == FRAME_BASE)
		return frame->caller;
	return frame[-1].function;
}
