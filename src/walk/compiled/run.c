// Entering compiled code, and what that calls for every change of the stack.
#include "walk/compiled/run.h"

/** The variant is constant, so the steps lose what it does not need. */
static ALWAYS_INLINE struct walk resume(const struct run *run, uint64_t now, const uint8_t *outcome,
					bool with_tree, bool is_timed)
{
	struct walk w = run->walk;
	w.now = now;
	w.outcome = outcome;
	w.limit = w.outcomes + w.token->position;
	if (!with_tree)
		w.tree = NULL;
	else if (!w.tree)
		__builtin_unreachable();
	w.is_timed = is_timed;
	w.is_compiled = true;
	return w;
}

static ALWAYS_INLINE const uint8_t *stop_of(const struct walk *w)
{
	return w->token->kind == TOKEN_TIP ? NULL : w->limit;
}

static size_t index_above_real_top(const struct stack *stack)
{
	return (size_t)(real_top(stack) - stack->frames) + 1;
}

/** Puts the state of @w back, and returns @next, or if that is NULL, the way out of the code. */
static ALWAYS_INLINE const uint8_t *go_on(struct run *run, const struct walk *w,
					  const uint8_t *next)
{
	run->walk.block = w->block;
	run->walk.bias = w->bias;
	run->walk.now = w->now;
	run->walk.outcome = w->outcome;
	run->walk.token = w->token;
	run->walk.limit = w->limit;
	run->stop = stop_of(w);
	return likely(next) ? next : run->compiled->code + run->compiled->leave;
}

static ALWAYS_INLINE const uint8_t *step_tail_jump(struct run *run, struct walk *w)
{
	return walk_direct_jump(w, true) ? compiled_start(run->compiled, w->block) : NULL;
}

static ALWAYS_INLINE const uint8_t *step_indirect(struct run *run, struct walk *w, bool is_call)
{
	const struct block *from = w->block;
	if (!walk_indirect(w, is_call))
		return NULL;
	if (!(from->flags & BLOCK_STUB) && is_plain_target(run->compiled, from, w->block))
		compiled_miss(run->compiled, from);
	return compiled_start(run->compiled, w->block);
}

static ALWAYS_INLINE const uint8_t *step_indirect_jump(struct run *run, struct walk *w)
{
	return step_indirect(run, w, false);
}

static ALWAYS_INLINE const uint8_t *step_indirect_call(struct run *run, struct walk *w)
{
	return step_indirect(run, w, true);
}

static ALWAYS_INLINE const uint8_t *step_return_by_tip(struct run *run, struct walk *w)
{
	if (!take_return_tip(w, real_top(&w->counts->stack)->return_vaddr))
		return NULL;
	leave_block(w, 0, w->block);
	close_call(w);
	return run->compiled->code + run->compiled->only_return;
}

/** The call came before the code was entered, so the host's stack does not have it. */
static ALWAYS_INLINE const uint8_t *step_return_at_floor(struct run *run, struct walk *w)
{
	if (!walk_return(w))
		return NULL;
	run->first_frame = index_above_real_top(&w->counts->stack);
	return compiled_start(run->compiled, w->block);
}

/** This leaves the stack alone, so one serves all variants. */
static const uint8_t *step_strides(struct run *run, uint64_t now, const uint8_t *outcome,
				   const struct block *block, uint64_t bias)
{
	struct walk *w = &run->walk;
	w->now = now;
	w->outcome = outcome;
	w->limit = w->outcomes + w->token->position;
	w->block = block;
	w->bias = bias;
	bool has_moved = walk_strides(w, &run->compiled->strides, run->stride_table);
	return go_on(run, w, has_moved ? compiled_start(run->compiled, w->block) : NULL);
}

#define DEFINE_STEP(variant, name, ...)                                                           \
	static const uint8_t *variant##_##name(struct run *run, uint64_t now,                     \
					       const uint8_t *outcome, const struct block *block, \
					       uint64_t bias)                                     \
	{                                                                                         \
		struct walk w = resume(run, now, outcome, __VA_ARGS__);                           \
		w.block = block;                                                                  \
		w.bias = bias;                                                                    \
		return go_on(run, &w, step_##name(run, &w));                                      \
	}

#define DEFINE_HELPERS(name, ...)                                                            \
	static void name##_call(struct run *run, uint64_t now, const uint8_t *outcome,       \
				uint64_t return_vaddr, uint64_t names)                       \
	{                                                                                    \
		struct walk w = resume(run, now, outcome, __VA_ARGS__);                      \
		open_call(&w, (uint32_t)(names >> 32), (uint32_t)names & ~CALLEE_FLAGS,      \
			  return_vaddr, names & CALLEE_IS_COUNTED, names & CALLEE_IS_LOCAL); \
	}                                                                                    \
	static void name##_returned(struct run *run, uint64_t now, const uint8_t *outcome)   \
	{                                                                                    \
		struct walk w = resume(run, now, outcome, __VA_ARGS__);                      \
		close_call(&w);                                                              \
	}                                                                                    \
	DEFINE_STEP(name, tail_jump, __VA_ARGS__)                                            \
	DEFINE_STEP(name, indirect_jump, __VA_ARGS__)                                        \
	DEFINE_STEP(name, indirect_call, __VA_ARGS__)                                        \
	DEFINE_STEP(name, return_by_tip, __VA_ARGS__)                                        \
	DEFINE_STEP(name, return_at_floor, __VA_ARGS__)                                      \
	static const struct run_helpers name = { name##_call,                                \
						 name##_returned,                            \
						 name##_tail_jump,                           \
						 name##_indirect_jump,                       \
						 name##_indirect_call,                       \
						 name##_return_by_tip,                       \
						 name##_return_at_floor,                     \
						 step_strides };

DEFINE_HELPERS(flat, false, false)
DEFINE_HELPERS(flat_timed, false, true)
DEFINE_HELPERS(tree, true, false)
DEFINE_HELPERS(tree_timed, true, true)

void run_init(struct run *run, struct compiled *compiled)
{
	static const struct run_helpers *const variants[2][2] = { { &flat, &flat_timed },
								  { &tree, &tree_timed } };
	run->helpers = *variants[run->walk.tree != NULL][run->walk.is_timed];
	run->link_counters = run->walk.counts->links.items;
	run->link_vaddrs = run->walk.targets->link_vaddrs.items;
	run->compiled = compiled;
}

void run_from(struct run *run, const uint8_t *start)
{
	struct stack *stack = &run->walk.counts->stack;
	struct returns *returns = &run->walk.decoder->returns;
	run->first_frame = index_above_real_top(stack);

	// Each call may get a tail frame too, and none may push an older one out of the ring.
	size_t frames = (size_t)(stack->limit - stack->top);
	run->deepest = HOST_FRAME_BYTES *
		       MIN(frames / 2 - (frames > 1), RETURN_STACK_ENTRIES - returns->count);
	run->stop = stop_of(&run->walk);
	((run_entry *)run->compiled->code)(run, start);
	run->walk.limit = run->walk.outcomes + run->walk.token->position;

	const struct block_detail *details = run->walk.graph->details.items;
	for (const struct frame *frame = stack->frames + run->first_frame; frame <= stack->top;
	     frame++)
		if (frame->kind == FRAME_CALL || frame->kind == FRAME_LOCAL)
			returns_push(returns, details[frame->call_block].block,
				     frame->return_vaddr);
}
