// A thread's open calls, which give the indentation, the call chains, and the extent of
// --graph-function.
#include "cli/script/script.h"

#define MAX_OPEN_CALLS (1u << 20)

static bool open_call(struct script *script, struct script_thread *thread, const struct step *step)
{
	if (!step->to || step->to == step->next || thread->calls.count == MAX_OPEN_CALLS)
		return true;
	uint32_t caller = step->count ? step->place.block->function
				      : label_at(script, step->from)->point.function;
	return vector_push(&thread->calls, (struct open_call){ step->next, caller });
}

/** Closes the calls down to the one that @step goes back to, or whose caller it lands in. */
static void close_calls(struct script_thread *thread, const struct step *step)
{
	for (size_t i = thread->calls.count; i--;) {
		const struct open_call *call = &thread->calls.items[i];
		if (step->lands_in ? call->caller == step->lands_in
				   : call->return_vaddr == step->to) {
			thread->calls.count = i;
			return;
		}
	}
}

static bool enters_graph(struct script *script, const struct step *step)
{
	const struct label *to = step->to ? label_at(script, step->to) : NULL;
	return to && to->is_graphed && (step->flags & BRANCH_CALL || !to->offset);
}

bool nesting_follow(struct script *script, struct script_thread *thread, const struct step *step)
{
	size_t before = thread->calls.count;
	if (step->flags & BRANCH_CALL) {
		if (!open_call(script, thread, step))
			return false;
	} else if (step->flags & (BRANCH_RETURN | BRANCH_TRACE_BEGIN) || step->lands_in) {
		close_calls(thread, step);
	}
	if (likely(!script->graph_functions))
		return true;

	if (thread->graph == GRAPH_OUTSIDE && enters_graph(script, step)) {
		thread->graph = GRAPH_ENTERING;
		thread->graph_depth = thread->calls.count;
		script->has_graphed = true;
	} else if (thread->graph == GRAPH_WITHIN &&
		   // The return of a signal handler closes no call.
		   (thread->calls.count < thread->graph_depth ||
		    (step->flags & BRANCH_RETURN && before == thread->graph_depth))) {
		thread->graph = GRAPH_LEAVING;
	}
	return true;
}

void nesting_forget(struct script_thread *thread)
{
	thread->calls.count = 0;
	thread->graph = GRAPH_OUTSIDE;
}
