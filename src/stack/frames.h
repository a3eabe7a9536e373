// Operations on frames that the stack's files share. They take place at the time `charged`.
#pragma once

#include "stack/stack.h"

/** An arrival that need not be in the top frame, or even on this stack. */
struct landing {
	const struct block *to;
	uint64_t vaddr;
	uint64_t sp; // 0 if unknown
	bool by_return;
};

/** Makes room for one more frame; if it must, by failing the stack and closing the top one. */
void frames_make_room(struct stack *stack);

/** Opens @frame, of which the function, kind, return address, sp and caller are set. */
static ALWAYS_INLINE void frame_push(struct stack *stack, struct frame frame)
{
	if (unlikely(stack->top == stack->limit))
		frames_make_room(stack);
	if (frame.kind == FRAME_LOCAL && frame.function != stack->top->function)
		frame.kind = FRAME_CALL;
	frame.total_base = stack->tallies[frame.function].total - stack->charged;
	frame.spent_base = stack->tallies[frame.function].total_spent - stack->spent_charged;
	frame.is_sampled = false;
	frame.node = stack->top->node;
	if (stack->tree && frame.kind != FRAME_LOCAL)
		frame.node = tree_child(stack->tree, frame.node, frame.function);
	*++stack->top = frame;
	stack->levels += frame_levels(&frame);
	if (unlikely(stack->stopwatch != NULL))
		stopwatch_open(stack);
}

static inline void frame_pop(struct stack *stack)
{
	stack->tallies[stack->top->function].total = stack->top->total_base + stack->charged;
	stack->tallies[stack->top->function].total_spent =
		stack->top->spent_base + stack->spent_charged;
	if (unlikely(stack->stopwatch != NULL))
		stopwatch_close(stack);
	stack->levels -= frame_levels(stack->top--);
}

/** Pops frames until @keep is the top one. */
static inline void frames_unwind(struct stack *stack, const struct frame *keep)
{
	while (stack->top > keep)
		frame_pop(stack);
}

/** Counts a call of the top frame's function, on a stack that has no stopwatch. */
static inline void frame_count_untimed_call(struct stack *stack)
{
	const struct frame *top = stack->top;
	stack->failed |=
		!map_count(&stack->edges, key_of_pair(frame_caller(top), top->function), 1);
	if (stack->tree)
		stack->tree->nodes[top->node].calls++;
}

static inline void frame_count_call(struct stack *stack)
{
	frame_count_untimed_call(stack);
	if (unlikely(stack->stopwatch != NULL))
		stopwatch_start(stack);
}

/** Returns the frame that the next return would close. */
static inline struct frame *real_top(const struct stack *stack)
{
	return stack->top - (stack->top->kind == FRAME_TAIL);
}

static inline bool in_stub(const struct stack *stack)
{
	return stack->modules->functions.items[stack->top->function].is_stub;
}

/**
 * Does what stack_move() does for an ordinary call or return, on a stack whose counts nobody reads.
 * For any other move it changes nothing, and returns false.
 */
static ALWAYS_INLINE bool stack_move_uncounted(struct stack *stack, const struct move *move)
{
	struct frame *top = stack->top, *real = real_top(stack);
	const struct block *to = move->to;
	if (move->kind == MOVE_CALL) {
		if (top == stack->limit ||
		    (to->function == top->function && !(to->flags & BLOCK_ENTRY)))
			return false;
		top[1] = (struct frame){ move->return_vaddr, .function = to->function,
					 .kind = FRAME_CALL };
		stack->top++;
		stack->levels++;
		return true;
	}
	if (stack->has_hints || real->kind != FRAME_CALL)
		return false;
	if (move->kind == MOVE_INDIRECT_JUMP && to->function == top->function && !to->flags)
		return true; // as in a switch
	if (move->kind == MOVE_INDIRECT_JUMP && to->flags == BLOCK_ENTRY && top == real &&
	    !top->lazy && in_stub(stack)) {
		top->function = to->function; // a call through a bound PLT entry
		return true;
	}
	if (move->kind != MOVE_RETURN || real->return_vaddr != move->vaddr ||
	    real[-1].function != to->function)
		return false;
	stack->top = real - 1;
	stack->levels--;
	return true;
}

/** Opens a frame for @to that has no known caller, but for the function @from. */
void frame_push_root(struct stack *stack, const struct block *to, uint32_t from, uint64_t sp);

/** Finds the frame and the stack of @landing, and makes them the current ones. */
void stack_land(struct stack *stack, const struct landing *landing);

/** Follows a MOVE_DIVERT to @landing. */
void stack_divert(struct stack *stack, struct departure left, const struct landing *landing);

/** Opens the frame of a call to @to. */
void stack_call(struct stack *stack, const struct block *to, uint64_t return_vaddr);

/** Opens those of @frames, which start with FRAME_BASE, up to the index @depth. */
void frames_reopen(struct stack *stack, const struct frame *frames, size_t depth);
