// Sizing a thread's counters, and reading calls from them.
#include "walk/counts.h"

// Growing in steps keeps the check cheap, and a short thread small.
#define GROWTH_ITEMS 256

#define zero_extend(vector, needed) \
	((vector)->count >= (needed) || vector_extend(vector, (needed) + GROWTH_ITEMS))

bool counts_fit(struct counts *counts, const struct graph *graph)
{
	bool fits = zero_extend(&counts->blocks, graph->details.count) &&
		    zero_extend(&counts->links, graph->links.count) &&
		    zero_extend(&counts->tallies, graph->modules->functions.count);
	counts->stack.tallies = counts->tallies.items;
	return fits;
}

bool counts_add_fast_edges(const struct counts *counts, const struct graph *graph,
			   struct map *edges)
{
	const struct block_detail *details = graph->details.items;
	for (size_t i = 0; i < MIN(counts->blocks.count, graph->details.count); i++) {
		uint64_t calls = counts->blocks.items[i].ways[1];
		if (calls && details[i].class != X86_CONDITIONAL &&
		    !map_count(edges, key_of_pair(details[i].block->function, details[i].callee),
			       calls))
			return false;
	}
	for (size_t i = 0; i < MIN(counts->links.count, graph->links.count); i++) {
		const struct link *link = &graph->links.items[i];
		uint64_t calls = counts->links.items[i].ways[1];
		if (calls && !map_count(edges,
					key_of_pair(details[link->from].block->function,
						    details[link->to].block->function),
					calls))
			return false;
	}
	return true;
}

static bool add_block_runs(struct instruction_counts *sums, const struct graph *graph,
			   const struct block *block, unsigned instructions, uint64_t runs,
			   uint64_t taken)
{
	struct block_cursor cursor = block_first(graph, block);
	uint64_t key = 0;
	for (unsigned i = 0; runs && i < instructions; i++) {
		if (i > 0)
			block_advance(&cursor);
		key = instruction_key(block->function, block_cursor_distance(&cursor));
		if (!map_count(&sums->executed, key, runs))
			return false;
	}
	return !taken || cursor.detail->class != X86_CONDITIONAL ||
	       map_count(&sums->taken, key, taken);
}

bool instruction_counts_add_call(struct instruction_counts *counts, struct indirect_call call)
{
	for (uint64_t key = hash_mix(hash_mix(0, call.site), call.callee);; key++) {
		struct map_entry *index = map_ensure(&counts->indirect_indexes, key);
		if (!index || !index->number)
			return index && vector_push(&counts->indirect_calls, call) &&
			       (index->number = counts->indirect_calls.count);
		struct indirect_call *known = &counts->indirect_calls.items[index->number - 1];
		if (known->site == call.site && known->callee == call.callee) {
			known->count += call.count;
			return true;
		}
	}
}

static bool add_indirect_calls(const struct counts *counts, const struct graph *graph,
			       struct instruction_counts *sums)
{
	for (size_t i = 0; i < MIN(counts->links.count, graph->links.count); i++) {
		const uint64_t *ways = counts->links.items[i].ways;
		const struct block_detail *from = &graph->details.items[graph->links.items[i].from];
		const struct block *to = graph->details.items[graph->links.items[i].to].block;
		if (!(ways[0] || ways[1]) || !(to->flags & BLOCK_ENTRY))
			continue;
		struct block_cursor last = { from, from->end - from->last_length };
		uint64_t site =
			instruction_key(from->block->function, block_cursor_distance(&last));
		if (!instruction_counts_add_call(
			    sums, (struct indirect_call){ site, to->function, ways[0] + ways[1] }))
			return false;
	}
	return true;
}

bool counts_add_instructions(const struct counts *counts, const struct graph *graph,
			     uint32_t function, struct instruction_counts *sums)
{
	const struct block_detail *details = graph->details.items;
	for (size_t i = 0; i < MIN(counts->blocks.count, graph->details.count); i++) {
		const uint64_t *ways = counts->blocks.items[i].ways;
		const struct block *block = details[i].block;
		if ((ways[0] || ways[1]) && (!function || block->function == function) &&
		    !add_block_runs(sums, graph, block, block->instructions, ways[0] + ways[1],
				    ways[1]))
			return false;
	}
	map_each(cut, &counts->cut_blocks) {
		const struct block *block = details[cut->key >> 32].block;
		if ((!function || block->function == function) &&
		    !add_block_runs(sums, graph, block, (uint32_t)cut->key, cut->number, 0))
			return false;
	}
	return function || add_indirect_calls(counts, graph, sums);
}

#define zero_all(vector)          \
	vector_each(item, vector) \
	memset(item, 0, sizeof(*item))

void counts_clear(struct counts *counts)
{
	struct stack *stack = &counts->stack;
	zero_all(&counts->blocks);
	zero_all(&counts->links);
	zero_all(&counts->tallies);
	map_fini(&counts->cut_blocks);
	map_fini(&counts->watch_hits);
	map_fini(&stack->edges);
	stack->now = stack->charged = 0;
	stack->spent = stack->spent_charged = (spent_t){ 0 };
	for (struct frame *frame = stack->frames; frame && frame <= stack->top; frame++) {
		frame->total_base = 0;
		frame->spent_base = stack->spent;
	}
}

void counts_fini(struct counts *counts)
{
	stack_fini(&counts->stack);
	vector_fini(&counts->blocks);
	vector_fini(&counts->links);
	vector_fini(&counts->tallies);
	map_fini(&counts->cut_blocks);
	map_fini(&counts->watch_hits);
}
