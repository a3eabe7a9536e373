// The extent of --graph-function.
#include "script/flow/script.h"

static bool enters_graph(struct script *script, const struct step *step)
{
	const struct label *to = step->to ? label_at(script, step->to) : NULL;
	return to && to->is_graphed && (step->flags & BRANCH_CALL || !to->offset);
}

/** Tells whether the thread is on another stack now, as after a fork or a coroutine's switch. */
static bool has_changed_stack(struct script_thread *thread)
{
	const struct stack *stack = thread->stack;
	const struct frame *root = MIN(stack->frames + 1, stack->top);
	bool has_changed =
		root->function != thread->graph_root.function || root->sp != thread->graph_root.sp;
	thread->graph_root = *root;
	return has_changed;
}

/** Finds the outermost call to show among those that are open on such a stack. */
static bool find_graph(struct script *script, struct script_thread *thread, const struct step *step)
{
	const struct stack *stack = thread->stack;
	thread->graph_depth = 0;
	for (const struct frame *frame = stack->frames + 1; frame <= stack->top; frame++) {
		thread->graph_depth += frame_levels(frame);
		// A frame's callee returns into it, and the top one is where the branch leads.
		uint64_t vaddr = frame == stack->top	       ? step->to
				 : frame[1].kind == FRAME_TAIL ? 0
							       : frame[1].return_vaddr;
		if (vaddr && label_at(script, vaddr)->is_graphed)
			return true;
	}
	return false;
}

void graph_follow(struct script *script, struct script_thread *thread, const struct step *step)
{
	bool has_changed = has_changed_stack(thread);
	if ((has_changed ? thread->stack->top <= thread->stack->frames + 1 : !thread->graph) &&
	    enters_graph(script, step)) {
		thread->graph = GRAPH_ENTERING;
		thread->graph_depth = thread->depth;
	} else if (has_changed && find_graph(script, thread, step)) {
		thread->graph = GRAPH_WITHIN;
	} else if (thread->graph && (has_changed || thread->depth < thread->graph_depth)) {
		thread->graph = GRAPH_LEAVING;
	}
	script->has_graphed |= thread->graph != GRAPH_OUTSIDE;
}
