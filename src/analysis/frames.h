// Operations on frames that stack.c and landing.c share. They take place at the time `charged`.
#pragma once

#include "analysis/stack.h"

/** An arrival that need not be in the top frame, or even on this stack. */
struct landing {
	const struct block *to;
	uint64_t vaddr;
	uint64_t sp; // 0 if unknown
	bool by_return;
};

/** Opens @frame, of which the function, kind, return address, sp and caller are set. */
void frame_push(struct stack *stack, struct frame frame);
void frame_pop(struct stack *stack);

/** Pops frames until @keep is the top one. */
void frames_unwind(struct stack *stack, const struct frame *keep);

/** Counts a call of the top frame's function. */
void frame_count_call(struct stack *stack);

/** Returns the frame that the next return would close. */
static inline struct frame *real_top(const struct stack *stack)
{
	return stack->top - (stack->top->kind == FRAME_TAIL);
}

/** Opens a frame for @to that has no known caller, but for the function @from. */
void frame_push_root(struct stack *stack, const struct block *to, uint32_t from, uint64_t sp);

/** Finds the frame and the stack of @landing, and makes them the current ones. */
void stack_land(struct stack *stack, const struct landing *landing);

/** Reopens @frames, and frees them. */
void frames_resume(struct stack *stack, struct suspended frames, size_t keep);

/** Returns a copy of the frames from @first up. */
struct suspended frames_copy(struct stack *stack, const struct frame *first);
