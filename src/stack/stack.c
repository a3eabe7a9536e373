// The ordinary moves of a call stack: calls, returns, tail jumps and stubs.
#include "stack/stack.h"

#include "packet/hint.h"
#include "stack/frames.h"

#define FIRST_FRAMES 64

bool stack_init(struct stack *stack, const struct modules *modules, struct tree *tree,
		struct suspended_stacks *sightings)
{
	struct frame *frames = calloc(FIRST_FRAMES, sizeof(*frames));
	if (!frames)
		return false;
	frames->kind = FRAME_BASE;
	*stack = (struct stack){ .top = frames,
				 .limit = frames + FIRST_FRAMES - 1,
				 .frames = frames,
				 .tree = tree,
				 .modules = modules,
				 .sightings = sightings };
	return true;
}

void stack_fini(struct stack *stack)
{
	suspended_fini(&stack->suspended);
	vector_fini(&stack->frame_hints);
	map_fini(&stack->edges);
	free(TAKE(stack->frames));
}

void frames_make_room(struct stack *stack)
{
	size_t count = (size_t)(stack->limit - stack->frames) + 1;
	struct frame *frames = count < MAX_STACK_FRAMES
				       ? reallocarray(stack->frames, 2 * count, sizeof(*frames))
				       : NULL;
	if (!frames) {
		stack->failed = true;
		frame_pop(stack);
		return;
	}
	stack->frames = frames;
	stack->top = frames + count - 1;
	stack->limit = frames + 2 * count - 1;
}

void frame_push_root(struct stack *stack, const struct block *to, uint32_t from, uint64_t sp)
{
	// As if a call had pushed its return address just above.
	frame_push(stack, (struct frame){ .sp = sp ? sp + 8 : 0,
					  .function = to->function,
					  .caller = from,
					  .kind = FRAME_ROOT,
					  .is_outermost = to->flags & BLOCK_ENTRY });
	if (starts_function(to))
		frame_count_call(stack);
}

/** Gives the top frame to the function that its call was meant for. */
static void pass_on(struct stack *stack, const struct block *to, bool still_lazy)
{
	struct frame frame = *stack->top;
	frame_pop(stack);
	if (frame.kind == FRAME_TAIL && to->function == stack->top->function &&
	    !(to->flags & BLOCK_ENTRY))
		return; // a jump within a function, by way of a retpoline

	frame.function = to->function;
	frame.lazy = still_lazy;
	frame_push(stack, frame);
	if (starts_function(to) || (frame.kind == FRAME_CALL && !(to->flags & BLOCK_STUB)))
		frame_count_call(stack);
}

void stack_jump(struct stack *stack, const struct block *to, bool indirect)
{
	struct frame *top = stack->top;
	if (unlikely(top->kind == FRAME_FLOOR)) {
		stack->jump_from_floor(stack, to, indirect);
		return;
	}
	if (to->function == top->function) {
		// A PLT entry that leads back into the PLT is not bound yet.
		top->lazy |= indirect && to->flags & BLOCK_STUB;
		return;
	}
	if (in_stub(stack)) {
		// The stub's instructions are not charged yet, and so go to the target.
		pass_on(stack, to, top->lazy);
		return;
	}

	stack_charge(stack);
	if (top->kind == FRAME_BASE) {
		frame_push_root(stack, to, FUNCTION_NONE, 0);
	} else if (top->lazy && indirect) {
		pass_on(stack, to, false);
	} else {
		struct frame frame = { .return_vaddr = top->return_vaddr,
				       .function = to->function,
				       .caller = top->function,
				       .kind = FRAME_TAIL };
		frames_unwind(stack, real_top(stack));
		if (to->function == stack->top->function && !(to->flags & BLOCK_ENTRY))
			return;
		frame_push(stack, frame);
		if (starts_function(to))
			frame_count_call(stack);
	}
}

void stack_call(struct stack *stack, const struct block *to, uint64_t return_vaddr)
{
	bool local = to->function == stack->top->function && !(to->flags & BLOCK_ENTRY);
	if (!local)
		stack_charge(stack);
	frame_push(stack, (struct frame){ .return_vaddr = return_vaddr,
					  .function = to->function,
					  .kind = local ? FRAME_LOCAL : FRAME_CALL });
	if (!local && !(to->flags & BLOCK_STUB))
		frame_count_call(stack);
}

static void apply_frame_hints(struct stack *stack)
{
	size_t left = stack->frame_hints.count;
	for (struct frame *frame = stack->top; left && frame->kind != FRAME_BASE; frame--)
		if (frame->kind == FRAME_CALL || frame->kind == FRAME_LOCAL)
			frame->sp = stack->frame_hints.items[--left];
	stack->frame_hints.count = 0;
}

void stack_move(struct stack *stack, const struct move *move)
{
	if (move->kind == MOVE_JUMP) {
		stack_jump(stack, move->to, false);
		return;
	}
	if (move->kind == MOVE_CALL) {
		stack_call(stack, move->to, move->return_vaddr);
		return;
	}

	apply_frame_hints(stack);
	struct landing landing = { move->to, move->vaddr, stack->landing_sp,
				   move->kind == MOVE_RETURN };
	bool stays = stack->is_hinted ? !landing.sp
				      : move->to->flags & (BLOCK_ENTRY | BLOCK_STUB) ||
						move->to->function == stack->top->function;
	if (move->kind == MOVE_DIVERT)
		stack_divert(stack, move->left, &landing);
	else if (move->kind == MOVE_INDIRECT_JUMP && (stays || in_stub(stack)))
		stack_jump(stack, move->to, true);
	else
		stack_land(stack, &landing);
	stack->has_hints = stack->enters_handler = stack->leaves_handler = false;
	stack->landing_sp = 0;
}

/** The thread's first frame is open already, but has not been charged. */
static void charge_idle(struct stack *stack)
{
	struct frame first = *stack->top;
	if (first.kind != FRAME_ROOT)
		return;
	frame_pop(stack);
	frame_push(stack, (struct frame){ .function = FUNCTION_IDLE, .kind = FRAME_ROOT });
	stack_charge(stack);
	frame_pop(stack);
	frame_push(stack, first);
}

void stack_hint(struct stack *stack, uint64_t payload)
{
	enum hint_kind kind = hint_kind(payload);
	if (kind == HINT_IDLE)
		charge_idle(stack);
	if (kind == HINT_IDLE || kind == HINT_SYSCALL)
		return;
	if (kind == HINT_RESTART)
		stack_reset(stack);
	stack->has_hints = true;
	stack->is_hinted |= hint_shows_stack_hints(kind);
	if (kind == HINT_FRAME)
		stack->failed |= stack->frame_hints.count == MAX_STACK_FRAMES ||
				 !vector_push(&stack->frame_hints, hint_value(payload));
	if (kind == HINT_LANDING || kind == HINT_SIGRETURN)
		stack->landing_sp = hint_value(payload);
	stack->enters_handler |= kind == HINT_SIGNAL;
	stack->leaves_handler |= kind == HINT_SIGRETURN;
}

void stack_set_base(struct stack *stack, uint32_t node)
{
	stack->frames->node = node;
	for (struct frame *frame = stack->frames + 1; frame <= stack->top; frame++) {
		if (frame->kind != FRAME_LOCAL)
			node = tree_child(stack->tree, node, frame->function);
		frame->node = node;
		frame->is_sampled = false;
	}
}

void stack_reset(struct stack *stack)
{
	stack_charge(stack);
	stopwatch_abandon(stack->stopwatch, 0);
	frames_unwind(stack, stack->frames);
	suspended_fini(&stack->suspended);
	stack->frame_hints.count = 0;
	stack->has_hints = stack->enters_handler = stack->leaves_handler = false;
	stack->landing_sp = 0;
}

void stack_copy(struct stack *stack, struct suspended_stacks *copy)
{
	apply_frame_hints(stack);
	stack->failed |=
		!suspended_add_all(copy, &stack->suspended) ||
		!suspended_add(copy, stack->frames + 1, (size_t)(stack->top - stack->frames));
}

void stack_adopt(struct stack *stack, struct suspended_stacks *copy)
{
	stack_reset(stack);
	stack->suspended = *copy;
	*copy = (struct suspended_stacks){ 0 };
	AUTO(free)
	struct waiting *current = suspended_take(&stack->suspended, stack->suspended.newest);
	frames_reopen(stack, current->frames, current->depth);
}

void stack_settle(const struct stack *stack, struct tally *tallies)
{
	tallies[stack->top->function].self += stack->now - stack->charged;
	tallies[stack->top->function].self_spent += stack->spent - stack->spent_charged;
	for (const struct frame *frame = stack->top; frame->kind != FRAME_BASE; frame--) {
		tallies[frame->function].total = frame->total_base + stack->now;
		tallies[frame->function].total_spent = frame->spent_base + stack->spent;
	}
}
