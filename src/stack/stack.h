// One thread's shadow call stack, and the instructions and calls that it charges to functions.
//
// The top frame's function is always the one that runs. docs/stacks.md gives the rules.
#pragma once

#include "flow/decoder.h"
#include "stack/stopwatch.h"
#include "stack/suspended.h"
#include "stack/tree.h"

#define MAX_STACK_FRAMES (16u << 20)

struct tally {
	uint64_t self, total; // instructions
	spent_t self_spent, total_spent;
};

static inline bool tally_is_zero(const struct tally *tally)
{
	spent_t spent = tally->self_spent | tally->total_spent;
	return !(tally->self | tally->total | spent[SPENT_CYCLES] | spent[SPENT_TICKS]);
}

struct stack {
	struct frame *top;
	struct frame *limit; // the last frame that there is room for
	struct frame *frames;
	uint64_t now;		      // instructions so far: this thread's clock
	uint64_t charged;	      // the time up to which they are charged
	spent_t spent, spent_charged; // likewise
	struct tally *tallies;	      // by function; the owner keeps it large enough
	struct tree *tree;	      // or NULL
	struct map edges;	      // from key_of_pair(caller, callee) to calls
	const struct modules *modules;
	bool failed; // memory ran out, or the stack outgrew MAX_STACK_FRAMES

	struct suspended_stacks suspended;
	// Each stack that any thread of the process has suspended, as it was last seen.
	struct suspended_stacks *sightings;

	// Hints for the next move that a packet decides.
	bool is_hinted; // the stream has hints, so their absence means something too
	bool has_hints;
	VECTOR(uint64_t) frame_hints;
	uint64_t landing_sp;
	bool enters_handler, leaves_handler;

	/** Takes the place of stack_jump() from a FRAME_FLOOR. */
	void (*jump_from_floor)(struct stack *stack, const struct block *to, bool indirect);

	// The sum of frame_levels(). The profile's fast walks do not keep it, and steps do.
	size_t levels;

	struct stopwatch *stopwatch; // or NULL; only the plain path tells it of frames
};

bool stack_init(struct stack *stack, const struct modules *modules, struct tree *tree,
		struct suspended_stacks *sightings);
void stack_fini(struct stack *stack);

/** Follows a move of the decoder's. */
void stack_move(struct stack *stack, const struct move *move);

/** As stack_move(), for a jump that stays on this stack. */
void stack_jump(struct stack *stack, const struct block *to, bool indirect);

void stack_hint(struct stack *stack, uint64_t payload);

/** Moves the stack in its tree, so that it stands on @node. */
void stack_set_base(struct stack *stack, uint32_t node);

/** Closes every frame and forgets all stacks, as after a gap or an exec. */
void stack_reset(struct stack *stack);

/** Adds the waiting stacks, and then the current one, to @copy, for the child of a fork. */
void stack_copy(struct stack *stack, struct suspended_stacks *copy);

/** Takes over what stack_copy() made, and leaves @copy empty. */
void stack_adopt(struct stack *stack, struct suspended_stacks *copy);

/** Turns @tallies, a copy of the stack's own, into what they would be if all frames closed now. */
void stack_settle(const struct stack *stack, struct tally *tallies);

/** Charges the instructions up to now to the top frame. */
static inline void stack_charge(struct stack *stack)
{
	uint64_t elapsed = stack->now - stack->charged;
	spent_t spent = stack->spent - stack->spent_charged;
	stack->tallies[stack->top->function].self += elapsed;
	stack->tallies[stack->top->function].self_spent += spent;
	if (stack->tree) {
		stack->tree->nodes[stack->top->node].self += elapsed;
		tree_add_spent(stack->tree, stack->top->node, spent);
	}
	stack->charged = stack->now;
	stack->spent_charged = stack->spent;
}

static inline uint32_t frame_caller(const struct frame *frame)
{
	if (frame->kind == FRAME_TAIL || frame->kind == FRAME_ROOT || frame->kind == FRAME_BASE)
		return frame->caller;
	return frame[-1].function;
}

/**
 * Returns by how many levels @frame deepens a trace of calls. As in perf's, a tail jump keeps its
 * level, and the kernel's entry takes one, together with the frame of [kernel].
 */
static inline unsigned frame_levels(const struct frame *frame)
{
	return frame->kind != FRAME_TAIL && frame->kind != FRAME_ROOT &&
	       frame->function != FUNCTION_KERNEL;
}
