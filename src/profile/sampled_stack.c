// A function's total counts the time during which any frame of it is open, and so recursion once.
#include "profile/sampled_stack.h"

struct frame *stack_sampled_top(const struct stack *stack, const struct frame *base)
{
	struct frame *top = stack->top;
	for (; top > base && stack->modules->functions.items[top->function].is_stub; top--)
		top->is_sampled = false; // it may have been beneath a signal handler
	return top;
}

size_t frames_sampled_depth(const struct frame *base, const struct frame *top)
{
	while (top > base && !top->is_sampled)
		top--;
	return (size_t)(top - base);
}

bool sampled_stack_follow_to(struct sampled_stack *sampled, struct stack *stack,
			     const struct frame *top)
{
	sampled_stack_cut(sampled, frames_sampled_depth(stack->frames, top));
	for (struct frame *frame = stack->frames + 1 + sampled->frames.count; frame <= top;
	     frame++) {
		if (!sampled_stack_push(sampled, frame->function, frame->kind == FRAME_LOCAL))
			return false;
		frame->is_sampled = true;
	}
	return true;
}

void sampled_stack_cut(struct sampled_stack *sampled, size_t depth)
{
	for (; sampled->frames.count > depth; sampled->frames.count--) {
		struct time_tally *tally =
			&sampled->tallies.items[vector_last(&sampled->frames)->tally];
		if (!--tally->open_frames)
			times_add(&tally->total, sampled->clock);
	}
}

bool sampled_stack_push(struct sampled_stack *sampled, uint32_t function, bool is_local)
{
	struct map_entry *index = map_ensure(&sampled->tally_indexes, function);
	if (!index ||
	    (!index->number && !vector_push(&sampled->tallies, (struct time_tally){ function })))
		return false;
	index->number = index->number ? index->number : sampled->tallies.count;

	struct sampled_frame frame = { function, (uint32_t)index->number - 1,
				       sampled->frames.count ? vector_last(&sampled->frames)->node
							     : sampled->base_node };
	if (sampled->tree && !is_local)
		frame.node = tree_child(sampled->tree, frame.node, function);
	if (!vector_push(&sampled->frames, frame))
		return false;
	struct time_tally *tally = &sampled->tallies.items[frame.tally];
	if (!tally->open_frames++)
		times_add_scaled(&tally->total, sampled->clock, UINT64_MAX);
	return true;
}

void sampled_stack_charge(struct sampled_stack *sampled, struct times times)
{
	const struct sampled_frame *top = vector_last(&sampled->frames);
	times_add(&sampled->clock, times);
	times_add(&sampled->tallies.items[top->tally].self, times);
	if (sampled->tree)
		times_add(&sampled->tree->times[top->node], times);
}

struct times sampled_stack_total(const struct sampled_stack *sampled,
				 const struct time_tally *tally)
{
	struct times total = tally->total;
	times_add_scaled(&total, sampled->clock, tally->open_frames != 0);
	return total;
}

void sampled_stack_clear(struct sampled_stack *sampled)
{
	sampled->clock = (struct times){ 0 };
	vector_each(tally, &sampled->tallies)
		tally->self = tally->total = sampled->clock;
}

void sampled_stack_fini(struct sampled_stack *sampled)
{
	vector_fini(&sampled->frames);
	vector_fini(&sampled->tallies);
	map_fini(&sampled->tally_indexes);
}
