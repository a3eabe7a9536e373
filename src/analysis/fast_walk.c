// The hot loop: the decoder's common cases and the stack's, fused. It changes nothing before it
// knows that a block is ordinary, and leaves every other block to the decoder's plain path.
#include "analysis/counts.h"

#include "analysis/frames.h"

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
	struct decoder *decoder;
	struct counts *counts;
	struct tree *tree;
	bool is_timed;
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

/** Brings the stack's time up to the last outcome or token that was taken. */
static ALWAYS_INLINE void read_clock(struct walk *w)
{
	struct decoder *decoder = w->decoder;
	if (!w->is_timed)
		return;
	decoder->stamp = stamp_after(decoder->stamp,
				     (size_t)(w->outcome - w->outcomes) +
					     (size_t)(w->token - decoder->workspace->tokens));
	w->counts->stack.spent += decoder->stamp->spent - decoder->reported;
	decoder->reported = decoder->stamp->spent;
}

static ALWAYS_INLINE void charge(struct walk *w, const struct frame *top)
{
	struct stack *stack = &w->counts->stack;
	uint64_t elapsed = w->now - stack->charged;
	stack->charged = w->now;
	stack->tallies[top->function].self += elapsed;
	if (w->tree)
		w->tree->nodes[top->node].self += elapsed;
	if (!w->is_timed)
		return;
	read_clock(w);
	stack->tallies[top->function].self_spent += stack->spent - stack->spent_charged;
	stack->spent_charged = stack->spent;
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

/** Tells whether a call from the block to @callee is one that only opens a frame. */
static ALWAYS_INLINE bool can_call(const struct walk *w, const struct block *callee)
{
	const struct stack *stack = &w->counts->stack;
	return stack->top != stack->limit &&
	       (callee->flags & BLOCK_ENTRY || callee->function != w->block->function);
}

/** A call to a stub is counted only when the stub passes it on. */
static ALWAYS_INLINE bool is_counted(const struct block *callee)
{
	return !(callee->flags & BLOCK_STUB);
}

static ALWAYS_INLINE void call(struct walk *w, const struct block *callee, size_t way)
{
	struct decoder *decoder = w->decoder;
	struct stack *stack = &w->counts->stack;
	uint64_t return_vaddr = w->bias + w->block->end;
	__auto_type entry = &decoder->returns[decoder->return_depth++ % RETURN_STACK_ENTRIES];
	entry->call = (struct block *)w->block;
	entry->vaddr = return_vaddr;
	leave_block(w, way, callee);

	struct frame *top = stack->top;
	charge(w, top);
	uint32_t node = 0;
	if (w->tree) {
		node = tree_child(w->tree, top->node, callee->function);
		w->tree->nodes[node].calls += is_counted(callee);
	}
	top[1] = (struct frame){ .return_vaddr = return_vaddr,
				 .function = callee->function,
				 .node = node,
				 .kind = FRAME_CALL };
	open_totals(w, top + 1);
	stack->top = top + 1;
}

static ALWAYS_INLINE bool walk_call(struct walk *w)
{
	const struct block *callee = w->block->next[1];
	if (unlikely(!callee || !is_certain(w) || !can_call(w, callee)))
		return false;
	call(w, callee, is_counted(callee));
	return true;
}

static ALWAYS_INLINE bool walk_return(struct walk *w)
{
	struct decoder *decoder = w->decoder;
	struct stack *stack = &w->counts->stack;
	__auto_type entry = &decoder->returns[(decoder->return_depth - 1) % RETURN_STACK_ENTRIES];
	struct frame *top = stack->top;
	struct frame *real = top - (top->kind == FRAME_TAIL);
	const struct block *site = entry->call ? entry->call->next[0] : NULL;
	if (unlikely(!site || !decoder->return_depth || real->return_vaddr != entry->vaddr ||
		     real[-1].function != site->function))
		return false;

	if (likely(w->outcome != w->limit && *w->outcome))
		w->outcome++;
	else if (w->outcome == w->limit && w->token->kind == TOKEN_TIP &&
		 w->token->value == entry->vaddr)
		take_token(w);
	else
		return false;

	decoder->return_depth--;
	w->bias = entry->vaddr - entry->call->end;
	leave_block(w, 0, site);
	charge(w, top);
	close_totals(w, top);
	close_totals(w, real);
	stack->top = real - 1;
	return true;
}

static ALWAYS_INLINE void tail_jump(struct walk *w, bool indirect)
{
	read_clock(w);
	w->counts->stack.now = w->now;
	stack_jump(&w->counts->stack, w->block, indirect);
}

/** A call through a bound PLT entry: the stub's frame, still uncharged, becomes the target's. */
static ALWAYS_INLINE bool leave_stub(struct walk *w, const struct block *from)
{
	struct stack *stack = &w->counts->stack;
	struct frame *top = stack->top;
	if (!(from->flags & BLOCK_STUB) || w->block->flags != BLOCK_ENTRY ||
	    top->kind != FRAME_CALL || top->lazy)
		return false;
	close_totals(w, top);
	top->function = w->block->function;
	open_totals(w, top);
	if (w->tree)
		top->node = tree_child(w->tree, top[-1].node, top->function);
	frame_count_untimed_call(stack);
	return true;
}

static ALWAYS_INLINE bool walk_indirect(struct walk *w, bool is_call)
{
	const struct block *from = w->block;
	const struct cached_target *target =
		graph_cached_target(w->decoder->graph, from->index, w->token->value);
	if (unlikely(w->token->kind != TOKEN_TIP || target->vaddr != w->token->value ||
		     target->from != from->index))
		return false;

	const struct block *to = target->place.block;
	struct counter *counter = &w->counts->links.items[target->link];
	if (is_call) {
		if (unlikely(!can_call(w, to)))
			return false;
		counter->ways[is_counted(to)]++;
		take_token(w);
		call(w, to, 0);
	} else {
		// Without hints, a jump into the middle of another function may be a longjmp.
		bool stays = to->function == from->function && !(to->flags & BLOCK_STUB);
		if (unlikely(!stays && !(to->flags & BLOCK_ENTRY) && !w->counts->stack.is_hinted))
			return false;
		counter->ways[0]++;
		take_token(w);
		leave_block(w, 0, to);
		if (!stays && !leave_stub(w, from))
			tail_jump(w, true);
	}
	w->bias = target->place.bias;
	return true;
}

static ALWAYS_INLINE bool walk_direct_jump(struct walk *w, bool leaves_function)
{
	if (unlikely(!w->block->next[1] || !is_certain(w)))
		return false;
	leave_block(w, 0, w->block->next[1]);
	if (leaves_function)
		tail_jump(w, false);
	return true;
}

static ALWAYS_INLINE bool walk_conditionals(struct walk *w)
{
	do {
		if (unlikely(w->outcome == w->limit))
			return false;
		size_t taken = *w->outcome;
		const struct block *next = w->block->next[taken];
		if (unlikely(!next))
			return false;
		w->outcome++;
		leave_block(w, taken, next);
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

static ALWAYS_INLINE bool walk_watched(struct walk *w)
{
	uint64_t key = counts_hit_key(w->counts, block_detail(w->decoder->graph, w->block));
	uint64_t before = w->now;
	walk_block(w, block_shortcut(w->block));
	if (w->now != before)
		counts_add_hit(w->counts, key);
	return w->now != before;
}

static ALWAYS_INLINE struct walk begin_walk(struct counts *counts, struct decoder *decoder,
					    struct tree *tree, bool is_timed)
{
	const uint8_t *outcomes = decoder->workspace->outcomes;
	return (struct walk){
		.block = decoder->place.block,
		.bias = decoder->place.bias,
		.outcome = outcomes + decoder->position,
		.limit = outcomes + decoder->token->position,
		.token = decoder->token,
		.now = counts->stack.now,
		.counters = counts->blocks.items,
		.outcomes = outcomes,
		.decoder = decoder,
		.counts = counts,
		.tree = tree,
		.is_timed = is_timed,
	};
}

static ALWAYS_INLINE void end_walk(const struct walk *w)
{
	w->decoder->place = (struct place){ (struct block *)w->block, w->bias };
	w->decoder->position = (uint32_t)(w->outcome - w->outcomes);
	w->decoder->token = w->token;
	w->counts->stack.now = w->now;
}

static ALWAYS_INLINE void walk(struct counts *counts, struct decoder *decoder, struct tree *tree,
			       bool is_timed)
{
	struct walk w = begin_walk(counts, decoder, tree, is_timed);
	do {
		while (walk_block(&w, w.block->shortcut))
			;
	} while (block_is_watched(w.block) && walk_watched(&w));
	end_walk(&w);
}

void counts_walk_in_frame(struct counts *counts, struct decoder *decoder)
{
	struct walk w = begin_walk(counts, decoder, NULL, false);
	while (w.block->shortcut == SHORTCUT_CONDITIONAL
		       ? walk_conditionals(&w)
		       : w.block->shortcut == SHORTCUT_GOTO && walk_direct_jump(&w, false))
		;
	end_walk(&w);
}

void counts_walk_fast(struct counts *counts, struct decoder *decoder)
{
	if (counts->stack.has_hints || decoder->place.block->shortcut == SHORTCUT_NONE)
		return;
	const struct timing *timing = &decoder->tokeniser.timing;
	struct tree *tree = counts->stack.tree;
	if (timing->has_cycles || timing->has_fine_time || counts->stack.spent[SPENT_TICKS] ||
	    counts->stack.spent[SPENT_CYCLES])
		tree ? walk(counts, decoder, tree, true) : walk(counts, decoder, NULL, true);
	else
		tree ? walk(counts, decoder, tree, false) : walk(counts, decoder, NULL, false);
}
