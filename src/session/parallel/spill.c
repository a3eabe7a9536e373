// Turning a digester's counts into items.
#include "session/parallel/range_worker.h"
#include "stack/frames.h"

#define ITEM_COST 16 // in the budget, against one for a counter that is looked at

uint32_t spill_function(struct digester *digester, uint32_t function)
{
	if (!vector_extend(&digester->defined, (size_t)function + 1)) {
		digester->words->failed = true;
	} else if (function >= FIRST_REAL_FUNCTION &&
		   digester->defined.items[function] != digester->serial) {
		const struct function *known = &digester->trace->modules.functions.items[function];
		spill_item(digester, ITEM_FUNCTION, function, known->module->id,
			   module_key(known->module), known->vaddr);
		digester->defined.items[function] = digester->serial;
	}
	return function;
}

void spill_wait(struct digester *digester)
{
	if (digester->awaited != digester->step_end)
		spill_item(digester, ITEM_WAIT, 0, digester->step_end);
	digester->awaited = digester->step_end;
	digester->budget -= ITEM_COST;
}

static void spill_hits(struct digester *digester, const struct map *hits)
{
	map_each(hit, hits) {
		uint32_t caller = spill_function(digester, (uint32_t)hit->key);
		spill_item(digester, ITEM_HIT, caller, hit->key >> 32, hit->number);
	}
}

static void spill_tree(struct digester *digester, const struct tree *tree)
{
	for (uint32_t i = TREE_OVERFLOW + 1; i < tree->count; i++) {
		const struct node *node = &tree->nodes[i];
		spill_function(digester, node->function);
		spill_item(digester, ITEM_NODE, node->function, node->parent, node->self,
			   node->calls, tree->spent[i][0], tree->spent[i][1]);
	}
	if (tree->count == tree->limit)
		digester->budget = -1;
}

static void spill_frames(struct digester *digester, const struct stack *stack)
{
	for (const struct frame *frame = stack->frames + 2; frame <= stack->top; frame++) {
		uint32_t caller =
			frame->kind == FRAME_TAIL ? spill_function(digester, frame->caller) : 0;
		spent_t spent_base = frame->spent_base + digester->spent;
		spill_function(digester, frame->function);
		spill_item(digester, ITEM_FRAME, frame->function, frame->kind, frame->lazy, caller,
			   frame->node, frame->return_vaddr, frame->total_base + digester->now,
			   spent_base[0], spent_base[1]);
	}
}

static void spill_tallies(struct digester *digester, struct counts *counts)
{
	digester->budget -= (int64_t)counts->tallies.count;
	vector_each(tally, &counts->tallies) {
		if (tally_is_zero(tally))
			continue;
		uint32_t function =
			spill_function(digester, (uint32_t)(tally - counts->tallies.items));
		spill_item(digester, ITEM_TALLY, function, tally->self, tally->total,
			   tally->self_spent[0], tally->self_spent[1], tally->total_spent[0],
			   tally->total_spent[1]);
		*tally = (struct tally){ 0 };
	}
}

static void spill_counts(struct digester *digester, struct counts *counts)
{
	const struct stack *stack = &counts->stack;
	bool is_charged = stack->charged != digester->now || stack->top != stack->frames + 1;
	spill_wait(digester);
	spill_hits(digester, &counts->watch_hits);
	if (is_charged) {
		spill_function(digester, digester->floor);
		spent_t own = stack->tree ? stack->tree->spent[TREE_ROOT] : (spent_t){ 0 };
		spill_item(digester, ITEM_FLOOR, digester->floor,
			   stack->tree ? stack->tree->nodes[TREE_ROOT].self : 0, own[0], own[1]);
		if (stack->tree)
			spill_tree(digester, stack->tree);
		spill_frames(digester, stack);
		spill_tallies(digester, counts);
	}
	spent_t spent = stack->spent - digester->spent,
		uncharged = stack->spent - stack->spent_charged;
	spill_item(digester, ITEM_CLOCK, is_charged, stack->now - digester->now, spent[0], spent[1],
		   stack->now - stack->charged, uncharged[0], uncharged[1]);
}

static void lay_floor(struct digester *digester, uint32_t function)
{
	struct counts *counts = &digester->thread->counts;
	struct stack *stack = &counts->stack;
	stack->frames[0].function = FLOORS_CALLER;
	stack->top = stack->frames + 1;
	*stack->top = (struct frame){ .function = function, .kind = FRAME_FLOOR, .lazy = true };
	digester->floor = function;
	digester->now = stack->charged = stack->now;
	digester->spent = stack->spent_charged = stack->spent;
	map_fini(&counts->watch_hits);
	if (stack->tree)
		tree_empty(stack->tree);
}

void spill_stack(struct digester *digester, uint32_t function)
{
	if (digester->words)
		spill_counts(digester, &digester->thread->counts);
	lay_floor(digester, function);
}

void spill_place(struct digester *digester, struct code_point point)
{
	struct stack *stack = &digester->thread->counts.stack;
	struct frame *floor = stack->frames + 1;
	const struct frame *top = stack_sampled_top(stack, floor);
	size_t kept = frames_sampled_depth(floor, top);
	spill_wait(digester);
	spill_item(digester, ITEM_SAMPLE, (uint32_t)kept, top > floor);
	for (struct frame *frame = floor + 1 + kept; frame <= top; frame++) {
		spill_function(digester, frame->function);
		spill_item(digester, ITEM_SAMPLE_FRAME, frame->function,
			   frame->kind == FRAME_LOCAL);
		frame->is_sampled = true;
	}
	spill_function(digester, point.function);
	spill_item(digester, ITEM_PLACE, point.function, point.module_vaddr,
		   trace_now_ns(digester->trace));
}

static void spill_instructions(struct digester *digester, const struct counts *counts)
{
	AUTO(instruction_counts) struct instruction_counts sums = { 0 };
	digester->words->failed |=
		!counts_add_instructions(counts, digester->trace->graph, FUNCTION_NONE, &sums);
	map_each(entry, &sums.executed) {
		const struct map_entry *taken = map_find(&sums.taken, entry->key);
		uint32_t function = spill_function(digester, (uint32_t)(entry->key >> 32));
		spill_item(digester, ITEM_INSTRUCTION, function, (uint32_t)entry->key,
			   entry->number, taken ? taken->number : 0);
	}
	vector_each(call, &sums.indirect_calls) {
		uint32_t caller = spill_function(digester, (uint32_t)(call->site >> 32));
		uint32_t callee = spill_function(digester, call->callee);
		spill_item(digester, ITEM_INDIRECT, caller, (uint32_t)call->site, callee,
			   call->count);
	}
}

void spill_all(struct digester *digester)
{
	struct counts *counts = &digester->thread->counts;
	spill_stack(digester, counts->stack.top->function);
	if (!digester->words || !counts->stack.now)
		return;
	digester->budget -= (int64_t)(counts->blocks.count + counts->tallies.count);
	digester->words->failed |=
		!counts_add_fast_edges(counts, digester->trace->graph, &counts->stack.edges);
	map_each(edge, &counts->stack.edges) {
		uint32_t caller = spill_function(digester, (uint32_t)(edge->key >> 32));
		uint32_t callee = spill_function(digester, (uint32_t)edge->key);
		spill_item(digester, ITEM_EDGE, callee, caller, edge->number);
	}
	if (digester->options.with_instructions)
		spill_instructions(digester, counts);
	spill_nothing(digester);
}

void spill_nothing(struct digester *digester)
{
	struct counts *counts = &digester->thread->counts;
	counts_clear(counts);
	lay_floor(digester, counts->stack.top->function);
}
