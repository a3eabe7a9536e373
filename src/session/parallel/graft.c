// Adding a range profile's counts and frames to a thread's true stack.
#include "session/parallel/replay.h"
#include "stack/frames.h"

uint32_t graft_function(const struct replay *replay, uint64_t function)
{
	return function < FIRST_REAL_FUNCTION	    ? (uint32_t)function
	       : function < replay->functions.count ? replay->functions.items[function]
						    : FUNCTION_NONE;
}

static spent_t spent_at(const uint64_t *operands)
{
	return (spent_t){ operands[0], operands[1] };
}

static bool graft_hit(struct counts *counts, uint32_t caller, const uint64_t *operands)
{
	struct block_detail detail = { .watch_site = (uint32_t)operands[0] };
	uint64_t key = caller == FLOORS_CALLER ? counts_hit_key(counts, &detail)
					       : key_of_pair(detail.watch_site, caller);
	return map_count(&counts->watch_hits, key, operands[1]);
}

/** What the floor had not been charged before the range profile's first charge was part of that. */
static bool graft_floor(struct replay *replay, struct stack *stack, uint32_t function,
			const uint64_t *operands)
{
	stack_charge(stack);
	replay->nodes.count = 0;
	if (stack->tree) {
		stack->tree->nodes[stack->top->node].self += operands[0];
		tree_add_spent(stack->tree, stack->top->node, spent_at(operands + 1));
	}
	return stack->top->function == function && vector_push(&replay->nodes, stack->top->node) &&
	       vector_push(&replay->nodes, TREE_OVERFLOW);
}

static bool graft_node(struct replay *replay, struct tree *tree, uint32_t function,
		       const uint64_t *operands)
{
	if (operands[0] >= replay->nodes.count)
		return false;
	uint32_t index = tree_child(tree, replay->nodes.items[operands[0]], function);
	tree->nodes[index].self += operands[1];
	tree->nodes[index].calls += operands[2];
	tree_add_spent(tree, index, spent_at(operands + 3));
	return vector_push(&replay->nodes, index);
}

/** The frame's bases count from the function's total, and from the time, of the last ITEM_CLOCK. */
static bool graft_frame(struct replay *replay, struct stack *stack, uint32_t function,
			const uint64_t *operands)
{
	if (operands[0] > FRAME_LOCAL || (stack->tree && operands[3] >= replay->nodes.count) ||
	    stack->top->kind == FRAME_BASE ||
	    (operands[0] == FRAME_TAIL && stack->top->kind == FRAME_TAIL))
		return false;
	if (stack->top == stack->limit)
		frames_make_room(stack);
	const struct tally *tally = &stack->tallies[function];
	*++stack->top = (struct frame){
		.function = function,
		.kind = (uint8_t)operands[0],
		.lazy = operands[1],
		.caller = graft_function(replay, operands[2]),
		.node = stack->tree ? replay->nodes.items[operands[3]] : 0,
		.return_vaddr = operands[4],
		.total_base = tally->total + operands[5] - stack->now,
		.spent_base = tally->total_spent + spent_at(operands + 6) - stack->spent,
	};
	return true;
}

/** If the function is open further down too, closing it there will overwrite its total. */
static void graft_tally(struct tally *tally, const uint64_t *operands)
{
	tally->self += operands[0];
	tally->total += operands[1];
	tally->self_spent += spent_at(operands + 2);
	tally->total_spent += spent_at(operands + 4);
}

static void graft_clock(struct stack *stack, bool is_charged, const uint64_t *operands)
{
	stack->now += operands[0];
	stack->spent += spent_at(operands + 1);
	if (is_charged) {
		stack->charged = stack->now - operands[3];
		stack->spent_charged = stack->spent - spent_at(operands + 4);
	}
}

static bool graft_instruction(struct instruction_counts *counts, uint32_t function,
			      const uint64_t *operands)
{
	uint64_t key = instruction_key(function, (int32_t)operands[0]);
	return map_count(&counts->executed, key, operands[1]) &&
	       (!operands[2] || map_count(&counts->taken, key, operands[2]));
}

static bool graft_indirect(const struct replay *replay, struct instruction_counts *counts,
			   uint32_t function, const uint64_t *operands)
{
	struct indirect_call call = { instruction_key(function, (int32_t)operands[0]),
				      graft_function(replay, operands[1]), operands[2] };
	return call.callee != FUNCTION_NONE && instruction_counts_add_call(counts, call);
}

bool graft_counts(struct replay *replay, struct thread_profile *thread, enum item_kind kind,
		  uint32_t subject, const uint64_t *operands)
{
	struct counts *counts = fitted_counts(thread);
	uint32_t function = graft_function(replay, subject);
	if (!counts || (kind != ITEM_CLOCK && function == FUNCTION_NONE))
		return false;
	struct stack *stack = &counts->stack;
	switch (kind) {
	case ITEM_HIT:
		return graft_hit(counts, function, operands);
	case ITEM_FLOOR:
		return graft_floor(replay, stack, function, operands);
	case ITEM_NODE:
		return !stack->tree || graft_node(replay, stack->tree, function, operands);
	case ITEM_FRAME:
		return graft_frame(replay, stack, function, operands);
	case ITEM_TALLY:
		graft_tally(&stack->tallies[function], operands);
		return true;
	case ITEM_CLOCK:
		graft_clock(stack, subject, operands);
		return true;
	case ITEM_EDGE:
		return map_count(&stack->edges,
				 key_of_pair(graft_function(replay, operands[0]), function),
				 operands[1]);
	case ITEM_INDIRECT:
		return !thread_keeps_instructions(thread) ||
		       graft_indirect(replay, &thread->profile->tables.instructions, function,
				      operands);
	default:
		return !thread_keeps_instructions(thread) ||
		       graft_instruction(&thread->profile->tables.instructions, function, operands);
	}
}

bool graft_sample(const struct replay *replay, struct thread_profile *thread, enum item_kind kind,
		  uint32_t subject, const uint64_t *operands)
{
	struct stack *stack = &thread->counts.stack;
	struct sampled_stack *sampled = &thread->time.stack;
	if (!fitted_counts(thread))
		return false;
	if (kind == ITEM_SAMPLE && !subject)
		return operands[0] ? sampled_stack_follow_to(sampled, stack, stack->top)
				   : sampled_stack_follow(sampled, stack);
	if (kind == ITEM_SAMPLE) {
		size_t depth = (size_t)(stack->top - stack->frames);
		sampled_stack_cut(sampled, depth + subject);
		return sampled->frames.count == depth + subject;
	}
	uint32_t function = graft_function(replay, subject);
	if (function == FUNCTION_NONE)
		return false;
	if (kind == ITEM_SAMPLE_FRAME)
		return sampled_stack_push(sampled, function, operands[0]);
	return time_account_reach(
		thread, (struct code_point){ .module_vaddr = operands[0], .function = function },
		operands[1]);
}

bool graft_partial(const struct replay *replay, struct thread_profile *thread, uint32_t key,
		   const uint64_t *operands)
{
	struct partial partial;
	memcpy(partial.words, operands + ARRAY_SIZE(partial.functions), sizeof(partial.words));
	for (size_t i = 0; i < ARRAY_SIZE(partial.functions); i++)
		if (!(partial.functions[i] = graft_function(replay, operands[i])) && operands[i])
			return false;
	vector_each(analyser, &thread->analysers)
		if (analyser->analysis->join && analysis_key(analyser->analysis) == key)
			return analyser->analysis->join(analyser, &partial);
	return true;
}
