// Where a return or jump lands when one pop per return is wrong: longjmp, exceptions, retpolines,
// and switches between stacks. It goes by addresses and stack pointers, never by names.
#include "packet/hint.h"
#include "stack/frames.h"

#define MAX_GUESSED_STACKS 256 // searched without a stack pointer to go by

#define ARGUMENT_BYTES 256 // that a caller may have pushed for a call
#define LARGE_FRAME_BYTES (8u << 20)
#define MOVED_STACK_ALIGNMENT 2048 // a stack that is copied keeps its distance from its end

/** How well a frame fits a landing, from worst to best. */
enum fit {
	FIT_NONE,
	FIT_FUNCTION, // it is in the right function
	FIT_SP,	      // the stack pointer is where it was at the frame's open call
	FIT_ADDRESS,  // that call returns to the address
	FIT_MOVED,    // likewise, and the stack pointer is as if the whole stack had been moved
	FIT_EXTENT,   // it is in the right function, and the stack pointer is within it
	FIT_EXACT,    // both the address and the stack pointer are the open call's
};

struct match {
	enum fit fit;
	uint64_t distance;	 // for FIT_EXTENT: how far the stack pointer is into the frame
	struct waiting *waiting; // NULL for the current stack
	size_t index;
	bool is_sighting; // the stack was last seen in another thread
};

void frames_reopen(struct stack *stack, const struct frame *frames, size_t depth)
{
	for (size_t i = 1; i <= depth; i++)
		frame_push(stack, frames[i]);
}

/** Closes the frames from @first up, and keeps them for the thread to come back to. */
static void suspend(struct stack *stack, const struct frame *first)
{
	if (first > stack->top)
		return;
	size_t depth = (size_t)(stack->top - first + 1);
	stack->failed |= !suspended_add(&stack->suspended, first, depth);
	if (first->is_outermost && first->sp) {
		suspended_drop_root(stack->sightings, first->sp);
		stack->failed |= !suspended_add(stack->sightings, first, depth);
	}
	stopwatch_abandon(stack->stopwatch, (size_t)(first - stack->frames));
	frames_unwind(stack, first - 1);
}

/** Judges @frame, with @own_sp before its call; @callee is the next real frame up, or NULL. */
static enum fit judge(const struct landing *landing, const struct frame *frame, uint64_t own_sp,
		      const struct frame *callee)
{
	uint64_t sp = landing->sp;
	bool calls = callee == frame + 1;
	bool same_address = calls && callee->return_vaddr == landing->vaddr;
	bool same_sp = calls && sp && callee->sp == sp;
	bool same_function =
		frame->function == landing->to->function && !(landing->to->flags & BLOCK_ENTRY);
	if (same_address && same_sp)
		return FIT_EXACT;
	if (same_function && sp && sp < own_sp && own_sp - sp < LARGE_FRAME_BYTES &&
	    (!callee || sp + ARGUMENT_BYTES >= callee->sp))
		return FIT_EXTENT;
	if (same_address)
		return sp && callee->sp && (sp - callee->sp) % MOVED_STACK_ALIGNMENT == 0
			       ? FIT_MOVED
			       : FIT_ADDRESS;
	return same_sp ? FIT_SP : same_function ? FIT_FUNCTION : FIT_NONE;
}

/** Improves @best from one stack, with fits of at least @least. Of equals the innermost wins. */
static void search(const struct landing *landing, const struct frame *frames, size_t depth,
		   struct waiting *waiting, enum fit least, struct match *best)
{
	const struct frame *callee = NULL;
	for (size_t i = depth; i > 0; i--) {
		const struct frame *frame = &frames[i];
		uint64_t own_sp = frame->kind == FRAME_TAIL ? frame[-1].sp : frame->sp;
		struct match match = { judge(landing, frame, own_sp, callee), own_sp - landing->sp,
				       waiting, i };
		if (match.fit >= least &&
		    (match.fit > best->fit || (match.fit == FIT_EXTENT && best->fit == FIT_EXTENT &&
					       match.distance < best->distance)))
			*best = match;

		// Nothing further out can be better. A stack that has moved still returns in order.
		bool conclusive = landing->sp ? landing->by_return && i + 2 >= depth : true;
		if (match.fit >= FIT_EXTENT || (match.fit >= FIT_ADDRESS && conclusive))
			return;
		callee = frame->kind == FRAME_TAIL ? callee : frame;
	}
}

/** Tries the stacks with a frame near the landing's stack pointer, the likeliest places first. */
static void search_by_sp(const struct landing *landing, const struct suspended_stacks *stacks,
			 struct match *best)
{
	const struct waiting *previous = NULL;
	const uint64_t span = SMALL_FRAME_BYTES + ARGUMENT_BYTES;
	for (uint64_t step = 0; stacks->count && step <= span && best->fit != FIT_EXACT;
	     step += SUSPENDED_STEP_BYTES) {
		uint64_t offset = step <= SMALL_FRAME_BYTES ? step : SMALL_FRAME_BYTES - step;
		struct waiting *other = suspended_near(stacks, landing->sp + offset);
		if (other && other != previous)
			search(landing, other->frames, other->depth, other, FIT_EXTENT, best);
		previous = other ? other : previous;
	}
}

static struct match find_match(struct stack *stack, const struct landing *landing)
{
	struct match best = { FIT_NONE };
	search(landing, stack->frames, (size_t)(stack->top - stack->frames), NULL, FIT_FUNCTION,
	       &best);
	if (landing->sp)
		search_by_sp(landing, &stack->suspended, &best);
	// A stack that has just been moved is likelier than what another thread once saw there.
	if (landing->sp && best.fit < FIT_MOVED) {
		search_by_sp(landing, stack->sightings, &best);
		best.is_sighting = best.fit >= FIT_EXTENT;
	}

	// Without a stack pointer, a jump goes by function, and prefers this stack to any other.
	enum fit enough = landing->sp ? FIT_MOVED : FIT_ADDRESS;
	bool by_function = !landing->sp && !landing->by_return;
	struct waiting *other = stack->suspended.newest;
	for (int left = MAX_GUESSED_STACKS; left && other && best.fit < enough;
	     left--, other = other->older)
		search(landing, other->frames, other->depth, other,
		       by_function && best.fit == FIT_NONE ? FIT_FUNCTION : enough, &best);
	return best;
}

static void go_to_match(struct stack *stack, const struct landing *landing, struct match match)
{
	const struct frame *frames = match.waiting ? match.waiting->frames : stack->frames;
	uint64_t moved_by = match.fit == FIT_MOVED ? landing->sp - frames[match.index + 1].sp : 0;
	if (match.waiting) {
		AUTO(free)
		struct waiting *resumed = suspended_take(
			match.is_sighting ? stack->sightings : &stack->suspended, match.waiting);
		suspend(stack, stack->frames + 1);
		frames_reopen(stack, resumed->frames, match.index);
		if (match.is_sighting)
			stack->failed |= !suspended_add(stack->sightings, resumed->frames + 1,
							resumed->depth);
	} else if (!landing->sp && match.fit == FIT_ADDRESS) {
		// These frames may be those of a fiber that was entered by what looked like a tail
		// jump.
		suspend(stack, stack->frames + match.index + 1);
	} else {
		frames_unwind(stack, stack->frames + match.index);
	}
	for (struct frame *frame = stack->top; moved_by && frame->kind != FRAME_BASE; frame--)
		frame->sp += frame->sp ? moved_by : 0;
	stack_jump(stack, landing->to, false);
}

static void start_new_stack(struct stack *stack, const struct landing *landing)
{
	uint32_t from = stack->top->function;
	suspend(stack, stack->frames + 1);
	// A stack that starts where an earlier one did has taken over its memory.
	if (landing->sp)
		suspended_drop_root(&stack->suspended, landing->sp + 8);
	frame_push_root(stack, landing->to, from, landing->sp);
}

/** Closes the top frame by a return that does not go back to its call. */
static void return_elsewhere(struct stack *stack, const struct landing *landing)
{
	uint32_t from = stack->top->function;
	frames_unwind(stack, real_top(stack) - 1);
	if (stack->top->kind == FRAME_BASE || stack->top->kind == FRAME_SIGNAL)
		frame_push_root(stack, landing->to, from, landing->sp);
	else
		stack_jump(stack, landing->to, false);
}

static bool returns_from(const struct frame *frame, const struct landing *landing)
{
	return frame->kind != FRAME_BASE && frame->return_vaddr == landing->vaddr &&
	       (!landing->sp || !frame->sp || frame->sp == landing->sp);
}

/** Handles the returns that need no search; false if this is not one. */
static bool return_plainly(struct stack *stack, const struct landing *landing)
{
	const struct frame *real = real_top(stack);
	if (real->kind == FRAME_LOCAL && !returns_from(real, landing) &&
	    (!landing->sp || landing->sp - real->sp <= 8)) {
		// A retpoline has replaced the return address, or dropped it for the one beneath.
		if (real != stack->top)
			stack_charge(stack);
		frames_unwind(stack, real - 1);
		real = real_top(stack);
		if (!returns_from(real, landing)) {
			stack_jump(stack, landing->to, true);
			return true;
		}
	}
	if (!returns_from(real, landing))
		return false;
	stack_charge(stack);
	frames_unwind(stack, real - 1);
	stack_jump(stack, landing->to, false);
	return true;
}

void stack_land(struct stack *stack, const struct landing *landing)
{
	if (landing->by_return && return_plainly(stack, landing))
		return;

	const struct frame *real = real_top(stack);
	uint64_t sp = landing->sp;
	bool is_entry = landing->to->flags & BLOCK_ENTRY;
	bool within_frame = sp && sp < real->sp && real->sp - sp <= SMALL_FRAME_BYTES;
	if (real->kind == FRAME_BASE || (within_frame && (is_entry || real->sp - sp == 8))) {
		stack_jump(stack, landing->to, true);
		return;
	}

	stack_charge(stack);
	bool leaves_frame = landing->by_return && sp && sp == real->sp;
	struct match match = leaves_frame ? (struct match){ FIT_NONE } : find_match(stack, landing);
	// Without a stack pointer, only a handler is expected to return to the start of a function.
	bool expected = landing->by_return && !sp && real->kind == FRAME_HANDLER;
	if (match.fit > (expected ? FIT_FUNCTION : FIT_NONE))
		go_to_match(stack, landing, match);
	else if (leaves_frame || expected || (landing->by_return && !sp && !is_entry))
		return_elsewhere(stack, landing);
	else if (within_frame || (!sp && !landing->by_return))
		stack_jump(stack, landing->to, true);
	else
		start_new_stack(stack, landing);
}
