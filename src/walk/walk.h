// The steps of a fast walk: the decoder's common cases and the stack's, fused. A step changes
// nothing before it knows that its block is ordinary, and otherwise returns false.
#pragma once

#include "stack/frames.h"
#include "walk/counts.h"

/** The state of a walk, for the compiler to keep in registers. */
struct walk {
	const struct block *block;
	uint64_t bias;
	const uint8_t *outcome;
	const uint8_t *limit; // where the next token stands
	const struct token *token;
	uint64_t now;
	struct counter *counters;

	const uint8_t *outcomes;
	const struct workspace *workspace;
	uintptr_t first_event; // see current_stamp()
	spent_t spent_offset;  // from the decoder's clock to the stack's
	const struct graph *graph;
	const struct targets *targets;
	struct decoder *decoder;
	struct counts *counts;
	struct tree *tree;
	bool is_timed;
	bool is_compiled; // the host's stack stands in for the decoder's `returns`
};

/** Tells whether the trace shows that the block runs to its end. */
static ALWAYS_INLINE bool is_certain(const struct walk *w)
{
	return w->outcome != w->limit || w->token->kind == TOKEN_TIP;
}

static ALWAYS_INLINE void take_token(struct walk *w)
{
	w->token++;
	w->limit = w->outcomes + w->token->position;
}

static ALWAYS_INLINE void leave_block(struct walk *w, size_t way, const struct block *next)
{
	w->counters[w->block->index].ways[way]++;
	w->now += w->block->instructions;
	w->block = next;
}

/** Returns the clock as of the last outcome or token that was taken. */
static ALWAYS_INLINE const struct stamp *current_stamp(const struct walk *w)
{
	size_t events =
		(uintptr_t)w->outcome + (uintptr_t)w->token / sizeof(struct token) - w->first_event;
	return &w->workspace->stamps[w->workspace->stamp_indexes[events]];
}

/** Gives the stack and the decoder the time, which steps keep to themselves. */
static ALWAYS_INLINE void share_clock(const struct walk *w)
{
	w->counts->stack.now = w->now;
	if (!w->is_timed)
		return;
	w->decoder->stamp = current_stamp(w);
	w->decoder->reported = w->decoder->stamp->spent;
	w->counts->stack.spent = w->decoder->reported + w->spent_offset;
}

static ALWAYS_INLINE void charge(struct walk *w, const struct frame *top)
{
	struct stack *stack = &w->counts->stack;
	struct tally *tally = &stack->tallies[top->function];
	uint64_t elapsed = w->now - stack->charged;
	stack->charged = w->now;
	tally->self += elapsed;
	if (w->tree)
		w->tree->nodes[top->node].self += elapsed;
	if (!w->is_timed)
		return;
	spent_t spent = current_stamp(w)->spent + w->spent_offset;
	tally->self_spent += spent - stack->spent_charged;
	if (w->tree)
		tree_add_spent(w->tree, top->node, spent - stack->spent_charged);
	stack->spent_charged = spent;
}

/** Starts the totals of a frame at the time of the last charge. */
static ALWAYS_INLINE void open_totals(const struct walk *w, struct frame *frame)
{
	const struct stack *stack = &w->counts->stack;
	frame->total_base = stack->tallies[frame->function].total - stack->charged;
	if (w->is_timed)
		frame->spent_base =
			stack->tallies[frame->function].total_spent - stack->spent_charged;
}

static ALWAYS_INLINE void close_totals(const struct walk *w, const struct frame *frame)
{
	const struct stack *stack = &w->counts->stack;
	stack->tallies[frame->function].total = frame->total_base + stack->charged;
	if (w->is_timed)
		stack->tallies[frame->function].total_spent =
			frame->spent_base + stack->spent_charged;
}

static ALWAYS_INLINE bool is_local_call(const struct block *from, const struct block *callee)
{
	return !(callee->flags & BLOCK_ENTRY) && callee->function == from->function;
}

/** Tells whether such a call only opens a frame. Within a stub, that must not charge it. */
static ALWAYS_INLINE bool is_plain_call(const struct block *from, const struct block *callee)
{
	return !(from->flags & BLOCK_STUB && is_local_call(from, callee));
}

/** A local call may turn out to be a retpoline's, which needs to know the frame beneath. */
static ALWAYS_INLINE bool can_call(const struct walk *w, const struct block *callee)
{
	const struct stack *stack = &w->counts->stack;
	return stack->top != stack->limit &&
	       (likely(!is_local_call(w->block, callee)) ||
		(is_plain_call(w->block, callee) && !stack->top->lazy));
}

/** A call to a stub is counted only when the stub passes it on, and a local one never. */
static ALWAYS_INLINE bool is_counted(const struct block *from, const struct block *callee)
{
	return !(callee->flags & BLOCK_STUB) && !is_local_call(from, callee);
}

/**
 * Opens a frame above @top, and returns it for its kind and its origin to be set. A frame that was
 * built elsewhere and copied would stall on its own stores, and triple the cost of a call.
 */
static ALWAYS_INLINE struct frame *open_frame(struct walk *w, struct frame *top, uint32_t function,
					      bool counts, bool is_local)
{
	struct frame *frame = w->counts->stack.top = top + 1;
	frame->sp = frame->node = 0;
	frame->spent_base = (spent_t){ 0 };
	// One store clears `kind` and all the flags after it.
	memset(&frame->kind, 0, sizeof(*frame) - offsetof(struct frame, kind));
	frame->function = function;
	open_totals(w, frame);
	if (w->tree) {
		frame->node = is_local ? top->node : tree_child(w->tree, top->node, function);
		w->tree->nodes[frame->node].calls += counts;
	}
	return frame;
}

static ALWAYS_INLINE void open_call(struct walk *w, uint32_t block, uint32_t callee,
				    uint64_t return_vaddr, bool counts, bool is_local)
{
	struct frame *top = w->counts->stack.top;
	charge(w, top);
	struct frame *frame = open_frame(w, top, callee, counts, is_local);
	frame->kind = is_local ? FRAME_LOCAL : FRAME_CALL;
	frame->return_vaddr = return_vaddr;
	frame->call_block = block;
}

static ALWAYS_INLINE void close_call(struct walk *w)
{
	struct stack *stack = &w->counts->stack;
	struct frame *top = stack->top;
	charge(w, top);
	close_totals(w, top);
	if (unlikely(top->kind == FRAME_TAIL))
		close_totals(w, --top);
	stack->top = top - 1;
}

static ALWAYS_INLINE void call(struct walk *w, const struct block *callee, size_t way)
{
	const struct block *from = w->block;
	if (!w->is_compiled)
		returns_push(&w->decoder->returns, from, w->bias + from->end);
	leave_block(w, way, callee);
	open_call(w, from->index, callee->function, w->bias + from->end, is_counted(from, callee),
		  is_local_call(from, callee));
}

static ALWAYS_INLINE bool walk_call(struct walk *w)
{
	const struct block *callee = w->block->next[1];
	if (unlikely(!callee || !is_certain(w) || !can_call(w, callee)))
		return false;
	const struct block *from = w->block;
	call(w, callee, is_counted(from, callee));
	w->bias = bias_of_target(w->graph, from, w->bias);
	return true;
}

/** Takes the next token if it is a TIP for @vaddr that stands here. */
static ALWAYS_INLINE bool take_return_tip(struct walk *w, uint64_t vaddr)
{
	if (w->outcome != w->limit || w->token->kind != TOKEN_TIP || w->token->value != vaddr)
		return false;
	take_token(w);
	return true;
}

static ALWAYS_INLINE bool walk_return(struct walk *w)
{
	struct returns *returns = &w->decoder->returns;
	const struct noted_call *call = returns_top(returns);
	const struct frame *real = real_top(&w->counts->stack);
	const struct block *site = call->block ? call->block->next[0] : NULL;
	if (unlikely(!site || !real->return_vaddr || real->return_vaddr != call->return_vaddr ||
		     real[-1].function != site->function))
		return false;

	if (likely(w->outcome != w->limit && *w->outcome && returns->count))
		w->outcome++;
	else if (!take_return_tip(w, call->return_vaddr))
		return false;

	returns_pop(returns);
	w->bias = call->return_vaddr - call->block->end;
	leave_block(w, 0, site);
	close_call(w);
	return true;
}

/** A jump to the start of a function, whose call the counters can hold. See stack_jump(). */
static ALWAYS_INLINE bool jump_to_entry(struct walk *w, const struct block *from)
{
	struct stack *stack = &w->counts->stack;
	struct frame *top = stack->top;
	if (from->flags & BLOCK_STUB || !starts_function(w->block) || top->lazy ||
	    top->function != from->function || top == stack->limit)
		return false;
	uint64_t return_vaddr = top->return_vaddr;
	charge(w, top);
	if (top->kind == FRAME_TAIL)
		close_totals(w, top--);
	struct frame *frame = open_frame(w, top, w->block->function, true, false);
	frame->kind = FRAME_TAIL;
	frame->return_vaddr = return_vaddr;
	frame->caller = from->function;
	return true;
}

static ALWAYS_INLINE void jump_elsewhere(struct walk *w, bool indirect)
{
	share_clock(w);
	stack_jump(&w->counts->stack, w->block, indirect);
}

/** A call through a bound PLT entry: the stub's frame, still uncharged, becomes the target's. */
static ALWAYS_INLINE bool leave_stub(struct walk *w, const struct block *from)
{
	struct stack *stack = &w->counts->stack;
	struct frame *top = stack->top;
	if (!(from->flags & BLOCK_STUB) || !starts_function(w->block) || top->kind != FRAME_CALL ||
	    top->lazy)
		return false;
	close_totals(w, top);
	top->function = w->block->function;
	top->is_sampled = false;
	open_totals(w, top);
	if (w->tree)
		top->node = tree_child(w->tree, top[-1].node, top->function);
	frame_count_untimed_call(stack);
	return true;
}

static ALWAYS_INLINE bool stays_in_function(const struct block *from, const struct block *to)
{
	return to->function == from->function && !(to->flags & BLOCK_STUB);
}

static ALWAYS_INLINE bool walk_indirect(struct walk *w, bool is_call)
{
	const struct block *from = w->block;
	const struct cached_target *target = targets_find(w->targets, from->index, w->token->value);
	if (unlikely(w->token->kind != TOKEN_TIP || !target ||
		     w->limit - w->outcome > MAX_WAITING_OUTCOMES))
		return false;

	const struct block *to = target->place.block;
	struct counter *counter = &w->counts->links.items[target->link];
	if (is_call) {
		if (unlikely(!can_call(w, to)))
			return false;
		counter->ways[is_counted(from, to)]++;
		take_token(w);
		call(w, to, 0);
	} else {
		// Without hints, a jump into the middle of another function may be a longjmp.
		bool stays = stays_in_function(from, to);
		if (unlikely(!stays && !(to->flags & BLOCK_ENTRY) && !w->counts->stack.is_hinted))
			return false;
		take_token(w);
		leave_block(w, 0, to);
		bool is_tail_call = !stays && jump_to_entry(w, from);
		counter->ways[is_tail_call]++;
		if (!stays && !is_tail_call && !leave_stub(w, from))
			jump_elsewhere(w, true);
	}
	w->bias = target->place.bias;
	return true;
}

static ALWAYS_INLINE bool walk_direct_jump(struct walk *w, bool leaves_function)
{
	const struct block *from = w->block;
	if (unlikely(!from->next[1] || !is_certain(w)))
		return false;
	w->now += from->instructions;
	w->block = from->next[1];
	if (leaves_function)
		w->bias = bias_of_target(w->graph, from, w->bias);
	bool is_tail_call = leaves_function && jump_to_entry(w, from);
	w->counters[from->index].ways[is_tail_call]++;
	if (leaves_function && !is_tail_call)
		jump_elsewhere(w, false);
	return true;
}

static ALWAYS_INLINE bool walk_conditional(struct walk *w)
{
	if (unlikely(w->outcome == w->limit))
		return false;
	size_t taken = *w->outcome;
	const struct block *next = w->block->next[taken];
	if (unlikely(!next))
		return false;
	w->outcome++;
	leave_block(w, taken, next);
	return true;
}

static ALWAYS_INLINE bool walk_conditionals(struct walk *w)
{
	do {
		if (!walk_conditional(w))
			return false;
	} while (w->block->shortcut == SHORTCUT_CONDITIONAL);
	return true;
}

static ALWAYS_INLINE bool walk_block(struct walk *w, enum shortcut shortcut)
{
	switch (shortcut) {
	case SHORTCUT_CONDITIONAL:
		return walk_conditionals(w);
	case SHORTCUT_CALL:
		return walk_call(w);
	case SHORTCUT_RETURN:
		return walk_return(w);
	case SHORTCUT_INDIRECT_JUMP:
		return walk_indirect(w, false);
	case SHORTCUT_INDIRECT_CALL:
		return walk_indirect(w, true);
	case SHORTCUT_GOTO:
		return walk_direct_jump(w, false);
	case SHORTCUT_TAIL_JUMP:
		return walk_direct_jump(w, true);
	default:
		return false;
	}
}

static ALWAYS_INLINE void begin_walk(struct walk *w, struct counts *counts, struct decoder *decoder,
				     struct tree *tree, bool is_timed)
{
	w->outcomes = decoder->workspace->outcomes;
	w->workspace = decoder->workspace;
	w->first_event =
		(uintptr_t)w->outcomes + (uintptr_t)w->workspace->tokens / sizeof(struct token);
	w->spent_offset = counts->stack.spent - decoder->reported;
	w->block = decoder->place.block;
	w->bias = decoder->place.bias;
	w->outcome = w->outcomes + decoder->position;
	w->limit = w->outcomes + decoder->token->position;
	w->token = decoder->token;
	w->now = counts->stack.now;
	w->counters = counts->blocks.items;
	w->graph = decoder->graph;
	w->targets = decoder->graph->targets;
	w->decoder = decoder;
	w->counts = counts;
	w->tree = tree;
	w->is_timed = is_timed;
	w->is_compiled = false;
}

static ALWAYS_INLINE void end_walk(const struct walk *w)
{
	w->decoder->place = (struct place){ (struct block *)w->block, w->bias };
	w->decoder->position = (uint32_t)(w->outcome - w->outcomes);
	w->decoder->token = w->token;
	share_clock(w);
}
