// Turning a range worker's counts into items.
#include "session/parallel/range_worker.h"

#define PARTIAL_COST 4
#define ITEM_COST 16 // in the budget, against one for a counter that is looked at

uint32_t spill_function(struct range_worker *worker, uint32_t function)
{
	if (!vector_extend(&worker->defined, (size_t)function + 1)) {
		worker->words->failed = true;
	} else if (function >= FIRST_REAL_FUNCTION &&
		   worker->defined.items[function] != worker->serial) {
		const struct function *known = &worker->trace->modules.functions.items[function];
		spill_item(worker, ITEM_FUNCTION, function, known->module->id,
			   module_key(known->module), known->vaddr);
		worker->defined.items[function] = worker->serial;
	}
	return function;
}

void spill_wait(struct range_worker *worker)
{
	if (worker->awaited != worker->step_end)
		spill_item(worker, ITEM_WAIT, 0, worker->step_end);
	worker->awaited = worker->step_end;
	worker->budget -= ITEM_COST;
}

static void spill_hits(struct range_worker *worker, const struct map *hits)
{
	map_each(hit, hits) {
		uint32_t caller = spill_function(worker, (uint32_t)hit->key);
		spill_item(worker, ITEM_HIT, caller, hit->key >> 32, hit->number);
	}
}

static void spill_tree(struct range_worker *worker, const struct tree *tree)
{
	for (uint32_t i = TREE_OVERFLOW + 1; i < tree->count; i++) {
		const struct node *node = &tree->nodes[i];
		spill_function(worker, node->function);
		spill_item(worker, ITEM_NODE, node->function, node->parent, node->self, node->calls,
			   tree->spent[i][0], tree->spent[i][1]);
	}
	if (tree->count == tree->limit)
		worker->budget = -1;
}

static void spill_frames(struct range_worker *worker, const struct stack *stack)
{
	for (const struct frame *frame = stack->frames + 2; frame <= stack->top; frame++) {
		uint32_t caller =
			frame->kind == FRAME_TAIL ? spill_function(worker, frame->caller) : 0;
		spent_t spent_base = frame->spent_base + worker->spent;
		spill_function(worker, frame->function);
		spill_item(worker, ITEM_FRAME, frame->function, frame->kind, frame->lazy, caller,
			   frame->node, frame->return_vaddr, frame->total_base + worker->now,
			   spent_base[0], spent_base[1]);
	}
}

static void spill_tallies(struct range_worker *worker, struct counts *counts)
{
	worker->budget -= (int64_t)counts->tallies.count;
	vector_each(tally, &counts->tallies) {
		if (tally_is_zero(tally))
			continue;
		uint32_t function =
			spill_function(worker, (uint32_t)(tally - counts->tallies.items));
		spill_item(worker, ITEM_TALLY, function, tally->self, tally->total,
			   tally->self_spent[0], tally->self_spent[1], tally->total_spent[0],
			   tally->total_spent[1]);
		*tally = (struct tally){ 0 };
	}
}

static void spill_counts(struct range_worker *worker, struct counts *counts)
{
	const struct stack *stack = &counts->stack;
	bool is_charged = stack->charged != worker->now || stack->top != stack->frames + 1;
	spill_wait(worker);
	spill_hits(worker, &counts->watch_hits);
	if (is_charged) {
		spill_function(worker, worker->floor);
		spent_t own = stack->tree ? stack->tree->spent[TREE_ROOT] : (spent_t){ 0 };
		spill_item(worker, ITEM_FLOOR, worker->floor,
			   stack->tree ? stack->tree->nodes[TREE_ROOT].self : 0, own[0], own[1]);
		if (stack->tree)
			spill_tree(worker, stack->tree);
		spill_frames(worker, stack);
		spill_tallies(worker, counts);
	}
	spent_t spent = stack->spent - worker->spent,
		uncharged = stack->spent - stack->spent_charged;
	spill_item(worker, ITEM_CLOCK, is_charged, stack->now - worker->now, spent[0], spent[1],
		   stack->now - stack->charged, uncharged[0], uncharged[1]);
}

static void spill_partial(struct range_worker *worker, uint32_t key, const struct partial *partial)
{
	uint32_t first = spill_function(worker, partial->functions[0]),
		 second = spill_function(worker, partial->functions[1]);
	spill_item(worker, ITEM_PARTIAL, key, first, second);
	words_add(worker->words, partial->words, ARRAY_SIZE(partial->words));
	worker->budget -= PARTIAL_COST;
}

/** Passes on what the analyses have found, unless the worker is leading in, and restarts them. */
static void spill_analyses(struct range_worker *worker)
{
	vector_each(analyser, &worker->thread->analysers) {
		const struct analysis *analysis = analyser->analysis;
		worker->partials.all.count = 0;
		bool has_memory = analysis->spill(analyser, &worker->partials);
		memset(analyser->own, 0, analysis->thread_size);
		if (!worker->words)
			continue;
		worker->words->failed |= !has_memory;
		vector_each(partial, &worker->partials.all)
			spill_partial(worker, analysis_key(analysis), partial);
	}
	analysers_restart(&worker->profile->analysers);
	worker->thread->stepper.spent = (spent_t){ 0 };
}

static void lay_floor(struct range_worker *worker, uint32_t function)
{
	struct counts *counts = &worker->thread->counts;
	struct stack *stack = &counts->stack;
	stack->frames[0].function = FLOORS_CALLER;
	stack->top = stack->frames + 1;
	*stack->top = (struct frame){ .function = function, .kind = FRAME_FLOOR, .lazy = true };
	worker->floor = function;
	worker->now = stack->charged = stack->now;
	worker->spent = stack->spent_charged = stack->spent;
	map_fini(&counts->watch_hits);
	if (stack->tree)
		tree_empty(stack->tree);
}

void spill_stack(struct range_worker *worker, uint32_t function)
{
	if (worker->words)
		spill_counts(worker, &worker->thread->counts);
	spill_analyses(worker);
	lay_floor(worker, function);
}

void spill_place(struct range_worker *worker, struct code_point point)
{
	struct stack *stack = &worker->thread->counts.stack;
	struct frame *floor = stack->frames + 1;
	const struct frame *top = stack_sampled_top(stack, floor);
	size_t kept = frames_sampled_depth(floor, top);
	spill_wait(worker);
	spill_item(worker, ITEM_SAMPLE, (uint32_t)kept, top > floor);
	for (struct frame *frame = floor + 1 + kept; frame <= top; frame++) {
		spill_function(worker, frame->function);
		spill_item(worker, ITEM_SAMPLE_FRAME, frame->function, frame->kind == FRAME_LOCAL);
		frame->is_sampled = true;
	}
	spill_function(worker, point.function);
	spill_item(worker, ITEM_PLACE, point.function, point.module_vaddr,
		   trace_now_ns(worker->trace));
}

static void spill_instructions(struct range_worker *worker, const struct counts *counts)
{
	AUTO(instruction_counts) struct instruction_counts sums = { 0 };
	worker->words->failed |=
		!counts_add_instructions(counts, worker->trace->graph, FUNCTION_NONE, &sums);
	map_each(entry, &sums.executed) {
		uint32_t function = spill_function(worker, (uint32_t)(entry->key >> 32));
		spill_item(worker, ITEM_INSTRUCTION, function, (uint32_t)entry->key, entry->number,
			   map_number(&sums.taken, entry->key));
	}
	vector_each(call, &sums.indirect_calls) {
		uint32_t caller = spill_function(worker, (uint32_t)(call->site >> 32));
		uint32_t callee = spill_function(worker, call->callee);
		spill_item(worker, ITEM_INDIRECT, caller, (uint32_t)call->site, callee,
			   call->count);
	}
}

void spill_all(struct range_worker *worker)
{
	struct counts *counts = &worker->thread->counts;
	spill_stack(worker, counts->stack.top->function);
	if (!worker->words || !counts->stack.now)
		return;
	worker->budget -= (int64_t)(counts->blocks.count + counts->tallies.count);
	worker->words->failed |=
		!counts_add_fast_edges(counts, worker->trace->graph, &counts->stack.edges);
	map_each(edge, &counts->stack.edges) {
		uint32_t caller = spill_function(worker, (uint32_t)(edge->key >> 32));
		uint32_t callee = spill_function(worker, (uint32_t)edge->key);
		spill_item(worker, ITEM_EDGE, callee, caller, edge->number);
	}
	if (worker->options.profile.needs & NEEDS_INSTRUCTIONS)
		spill_instructions(worker, counts);
	spill_nothing(worker);
}

void spill_nothing(struct range_worker *worker)
{
	struct counts *counts = &worker->thread->counts;
	spill_analyses(worker);
	counts_clear(counts);
	lay_floor(worker, counts->stack.top->function);
}
