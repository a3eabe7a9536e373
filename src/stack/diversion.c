// Where the flow goes on other than by a near branch: signals, the kernel, and code that a filter
// has left out.
#include "stack/frames.h"
#include "x86/insn.h"

#define SYSCALL_BYTES 2

/** Opens a frame of @through, FUNCTION_SIGNAL or FUNCTION_KERNEL, and the handler's above it. */
static void enter_handler(struct stack *stack, uint32_t through, struct departure left,
			  const struct landing *landing)
{
	stack_charge(stack);
	frame_push(stack, (struct frame){ .return_vaddr = left.vaddr,
					  .function = through,
					  .kind = FRAME_SIGNAL,
					  .by_far = left.kind == LEFT_BY_FAR });
	frame_push(stack, (struct frame){ .sp = landing->sp ? landing->sp + 8 : 0,
					  .function = landing->to->function,
					  .kind = FRAME_HANDLER });
	if (!(landing->to->flags & BLOCK_STUB))
		frame_count_call(stack);
}

static struct frame *innermost(const struct stack *stack, uint32_t through)
{
	for (struct frame *frame = stack->top; frame->kind != FRAME_BASE; frame--)
		if (frame->function == through)
			return frame;
	return NULL;
}

/** A handler may have changed where the interrupted code goes on. */
static void leave_handler(struct stack *stack, uint32_t through, const struct landing *landing)
{
	const struct frame *entry = innermost(stack, through);
	stack_charge(stack);
	if (entry)
		frames_unwind(stack, entry - 1);
	if (!entry || entry->return_vaddr != landing->vaddr ||
	    stack->top->function != landing->to->function)
		stack_land(stack, landing);
}

/** Closes the kernel's frames, and returns how the flow left user code for them. */
static struct departure leave_kernel(struct stack *stack)
{
	struct frame *entry = stack->frames + 1;
	while (entry <= stack->top &&
	       (entry->function != FUNCTION_KERNEL || is_kernel_address(entry->return_vaddr)))
		entry++;
	struct departure left = { 0, LEFT_UNSEEN };
	if (entry <= stack->top)
		left = (struct departure){ entry->return_vaddr,
					   entry->by_far ? LEFT_BY_FAR : LEFT_INTERRUPTED };
	stack_charge(stack);
	frames_unwind(stack, entry <= stack->top ? entry - 1 : stack->frames);
	return left;
}

static void divert_to_kernel(struct stack *stack, struct departure left,
			     const struct landing *landing)
{
	const struct frame *entry = innermost(stack, FUNCTION_KERNEL);
	if (left.kind == LEFT_INTERRUPTED || !is_kernel_address(left.vaddr)) {
		enter_handler(stack, FUNCTION_KERNEL, left, landing);
	} else if (landing->to->flags & BLOCK_ENTRY &&
		   !(entry && entry->return_vaddr == landing->vaddr)) {
		// The kernel has returned to user code that is not traced, and is entered anew.
		enter_handler(stack, FUNCTION_KERNEL, leave_kernel(stack), landing);
	} else {
		leave_handler(stack, FUNCTION_KERNEL, landing);
	}
}

/** Code that is not traced either calls a function or returns to one. */
static void come_back(struct stack *stack, const struct landing *landing)
{
	if (!(landing->to->flags & BLOCK_ENTRY)) {
		stack_land(stack,
			   &(struct landing){ landing->to, landing->vaddr, .by_return = true });
		return;
	}
	stack_jump(stack, &(struct block){ .function = FUNCTION_UNKNOWN }, false);
	stack_call(stack, landing->to, 0);
}

/** An abort goes back to the frame that began the transaction, unless that has returned since. */
static void undo_transaction(struct stack *stack, const struct landing *landing)
{
	struct frame *frame = innermost(stack, landing->to->function);
	stack_charge(stack);
	if (frame)
		frames_unwind(stack, frame);
	else
		stack_land(stack, landing);
}

/** Without hints, a diversion is told by where it leads, and by what the stack is waiting for. */
static void guess_diversion(struct stack *stack, struct departure left,
			    const struct landing *landing)
{
	bool by_far = left.kind == LEFT_BY_FAR;
	if (left.kind == LEFT_BY_BRANCH) {
		come_back(stack, landing);
		return;
	}
	if (landing->vaddr == left.vaddr ||
	    landing->vaddr == (by_far ? left.vaddr - SYSCALL_BYTES : left.vaddr + M5OP_BYTES)) {
		stack_jump(stack, landing->to, false);
		return;
	}
	if (left.by_abort && is_kernel_address(landing->vaddr) == is_kernel_address(left.vaddr)) {
		undo_transaction(stack, landing);
		return;
	}
	if (is_kernel_address(landing->vaddr)) {
		divert_to_kernel(stack, left, landing);
		return;
	}
	const struct frame *signal = innermost(stack, FUNCTION_SIGNAL);
	bool handler_returned = signal && signal < stack->top && signal[1].kind == FRAME_ROOT;
	if (signal && by_far && (handler_returned || signal->return_vaddr == landing->vaddr))
		leave_handler(stack, FUNCTION_SIGNAL, landing);
	else if (landing->to->flags & BLOCK_ENTRY)
		enter_handler(stack, FUNCTION_SIGNAL, left, landing);
	else
		stack_land(stack, landing);
}

void stack_divert(struct stack *stack, struct departure left, const struct landing *landing)
{
	if (is_kernel_address(left.vaddr) && !is_kernel_address(landing->vaddr))
		left = leave_kernel(stack);

	if (stack->enters_handler) {
		enter_handler(stack, FUNCTION_SIGNAL, left, landing);
	} else if (stack->top->kind == FRAME_BASE) {
		frame_push_root(stack, landing->to, FUNCTION_NONE, landing->sp);
	} else if (stack->leaves_handler) {
		leave_handler(stack, FUNCTION_SIGNAL, landing);
	} else if (landing->sp && left.kind != LEFT_UNSEEN) {
		stack_land(stack, landing); // another recording has been appended to this one
	} else if (stack->is_hinted || left.kind == LEFT_UNSEEN) {
		stack_jump(stack, landing->to, false);
	} else {
		guess_diversion(stack, left, landing);
	}
}
