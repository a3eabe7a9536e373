// Following a stack's frames with the times at which they opened.
#include "stack/stopwatch.h"

#include "stack/stack.h"

#define MIN_LULL_NS (50 * NS_PER_US)

static struct lull *extreme_lull(struct stopwatch *stopwatch, bool longest)
{
	struct lull *found = stopwatch->lulls;
	for (struct lull *lull = found + 1; lull < stopwatch->lulls + MAX_LULLS; lull++)
		found = (lull->net_ns > found->net_ns) == longest ? lull : found;
	return found;
}

void stopwatch_advance(struct stopwatch *stopwatch, uint64_t now_ns, uint64_t net_ns)
{
	struct lull lull = { stopwatch->now_ns, net_ns - stopwatch->net_ns };
	if (lull.net_ns >= MIN_LULL_NS && !stopwatch->is_accounted && now_ns > lull.start_ns &&
	    extreme_lull(stopwatch, false)->net_ns < lull.net_ns)
		*extreme_lull(stopwatch, false) = lull;
	stopwatch->is_accounted &= net_ns == stopwatch->net_ns;
	stopwatch->now_ns = now_ns;
	stopwatch->net_ns = net_ns;
}

void stopwatch_account(struct stopwatch *stopwatch, uint64_t ns)
{
	stopwatch->hindrance.preempted_ns += ns;
	// What the lulls do not explain has happened here and now.
	for (struct lull *lull;
	     ns && (lull = extreme_lull(stopwatch, true))->net_ns > ns / MAX_LULLS;
	     lull->net_ns = 0) {
		uint64_t part_ns = MIN(ns, lull->net_ns);
		ns -= part_ns;
		if (stopwatch->slowest)
			slowest_mark_preempted(stopwatch->slowest, stopwatch->thread,
					       lull->start_ns, part_ns);
		struct timed_call *timed_calls = stopwatch->timed_calls.items;
		for (size_t i = stopwatch->timed_calls.count;
		     i && timed_calls[i - 1].start_ns > lull->start_ns; i--)
			timed_calls[i - 1].hindrance.preempted_ns +=
				part_ns; // so that it is not theirs
	}
	memset(stopwatch->lulls, 0, sizeof(stopwatch->lulls));
	stopwatch->is_accounted = true;
}

static uint32_t top_depth(const struct stack *stack)
{
	return (uint32_t)(stack->top - stack->frames);
}

static struct timed_call *top_timed_call(const struct stack *stack)
{
	struct stopwatch *stopwatch = stack->stopwatch;
	struct timed_call *timed =
		stopwatch->timed_calls.count ? vector_last(&stopwatch->timed_calls) : NULL;
	return timed && timed->depth == top_depth(stack) ? timed : NULL;
}

static void advance_lane(struct stack *stack)
{
	stack->failed |= !lane_advance(stack->stopwatch->lane, stack->stopwatch->now_ns,
				       stack->charged, stack->spent_charged[SPENT_CYCLES]);
}

void stopwatch_open(struct stack *stack)
{
	const struct frame *top = stack->top;
	if (top->kind == FRAME_LOCAL || stack->modules->functions.items[top->function].is_stub)
		return;
	struct timed_call timed = { top_depth(stack),	      top->function,
				    frame_caller(top),	      .start_ns = stack->stopwatch->now_ns,
				    stack->stopwatch->net_ns, stack->stopwatch->hindrance };
	stack->failed |= !vector_push(&stack->stopwatch->timed_calls, timed);
	if (stack->stopwatch->lane && !stack->failed) {
		advance_lane(stack);
		stack->failed |= !lane_open(stack->stopwatch->lane, top->function);
	}
}

void stopwatch_start(struct stack *stack)
{
	struct timed_call *timed = top_timed_call(stack);
	if (!timed)
		return;
	if (stack->stopwatch->lane && !stack->failed)
		lane_call(stack->stopwatch->lane);
	timed->is_call = true;
	timed->is_timed = timed->start_ns != UNKNOWN_TIME;
	timed->is_wanted =
		stack->stopwatch->slowest &&
		slowest_wants(stack->stopwatch->slowest, stack->modules, timed->function);
}

/** Adds the last timed call to the tree of each wanted call that is near enough beneath it. */
static bool add_to_callers(struct stopwatch *stopwatch, uint64_t time_ns)
{
	struct timed_call *last = vector_last(&stopwatch->timed_calls);
	uint32_t path[CALLEE_LEVELS];
	for (size_t length = 1; length <= CALLEE_LEVELS && length < stopwatch->timed_calls.count;
	     length++) {
		struct timed_call *caller = last - length;
		uint32_t *start = path + CALLEE_LEVELS - length;
		*start = caller[1].function;
		if (caller->is_wanted &&
		    !callees_add(&caller->callees, start, length, last->is_call, time_ns))
			return false;
	}
	return true;
}

static bool offer(const struct stopwatch *stopwatch, const struct timed_call *timed,
		  uint64_t duration_ns)
{
	struct hindrance hindrance = {
		MIN(stopwatch->hindrance.preempted_ns - timed->hindrance.preempted_ns, duration_ns),
		stopwatch->hindrance.recorder_ns - timed->hindrance.recorder_ns
	};
	return slowest_offer(stopwatch->slowest,
			     (struct slow_call){ stopwatch->thread, timed->function, timed->caller,
						 timed->start_ns, stopwatch->now_ns, duration_ns,
						 hindrance, timed->callees });
}

void stopwatch_close(struct stack *stack)
{
	struct stopwatch *stopwatch = stack->stopwatch;
	struct timed_call *timed = top_timed_call(stack);
	if (!timed)
		return;
	if (stopwatch->lane) {
		advance_lane(stack);
		stack->failed = stack->failed || !lane_close(stopwatch->lane, timed->is_cut);
		stopwatch->timed_calls.count--;
		return;
	}
	// Time goes back where the clocks of two CPUs differ.
	bool is_known = stopwatch->now_ns != UNKNOWN_TIME && stopwatch->now_ns >= timed->start_ns;
	bool is_timed = is_known && timed->is_timed;
	uint64_t time_ns = is_known ? stopwatch->net_ns - timed->start_net_ns : 0;
	if (stopwatch->slowest)
		stack->failed |= !add_to_callers(stopwatch, time_ns);
	if (is_timed)
		stack->failed |= !durations_add(stopwatch->durations, timed->function, time_ns);
	if (is_timed && timed->is_wanted)
		stack->failed |= !offer(stopwatch, timed, time_ns);
	else
		vector_fini(&timed->callees.all);
	stopwatch->timed_calls.count--;
}

void stopwatch_abandon(struct stopwatch *stopwatch, size_t depth)
{
	if (!stopwatch)
		return;
	struct timed_call *timed_calls = stopwatch->timed_calls.items;
	for (size_t i = stopwatch->timed_calls.count; i && timed_calls[i - 1].depth >= depth; i--) {
		timed_calls[i - 1].is_timed = timed_calls[i - 1].is_wanted = false;
		timed_calls[i - 1].is_cut = true;
	}
}

void stopwatch_restart(struct stopwatch *stopwatch)
{
	vector_each(timed, &stopwatch->timed_calls)
		timed->is_timed = timed->is_wanted = false;
}

void stopwatch_fini(struct stopwatch *stopwatch)
{
	vector_each(timed, &stopwatch->timed_calls)
		vector_fini(&timed->callees.all);
	vector_fini(&stopwatch->timed_calls);
}
