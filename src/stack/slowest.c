// Keeping the slowest calls: up to twice the limit, then the slower half of those.
#include "stack/slowest.h"

#include "symbol/near.h"

bool callees_add(struct callees *callees, const uint32_t *path, size_t length, uint64_t calls,
		 uint64_t time_ns)
{
	if (!vector_reserve(&callees->all, callees->all.count + length))
		return false;
	struct callee *all = callees->all.items;
	uint32_t *link = &callees->first;
	for (size_t i = 0; i < length; i++) {
		while (*link && all[*link - 1].function != path[i])
			link = &all[*link - 1].next_sibling;
		if (!*link) {
			all[callees->all.count++] = (struct callee){ .function = path[i] };
			*link = (uint32_t)callees->all.count;
		}
		struct callee *callee = &all[*link - 1];
		if (i + 1 == length) {
			callee->calls += calls;
			callee->time_ns += time_ns;
		}
		link = &callee->first_child;
	}
	return true;
}

uint64_t slow_call_self_ns(const struct slow_call *call)
{
	const struct callee *all = call->callees.all.items;
	uint64_t self_ns = call->duration_ns;
	for (uint32_t link = call->callees.first; link; link = all[link - 1].next_sibling)
		self_ns -= MIN(self_ns, all[link - 1].time_ns);
	return self_ns;
}

bool slowest_wants(struct slowest *slowest, const struct modules *modules, uint32_t function)
{
	const struct map_entry *verdict = map_find(&slowest->verdicts, function);
	if (verdict)
		return verdict->number;
	bool wanted = function_is_named(modules, function, slowest->name);
	map_count(&slowest->verdicts, function, wanted); // without memory, it is worked out again
	return wanted;
}

static int compare_calls(const void *one, const void *other)
{
	const struct slow_call *a = one, *b = other;
	if (a->duration_ns != b->duration_ns)
		return COMPARE(b->duration_ns, a->duration_ns);
	return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
					  : COMPARE(a->thread->tid, b->thread->tid);
}

static void keep_first(struct slowest *slowest, size_t count)
{
	for (; slowest->calls.count > count; slowest->calls.count--)
		vector_fini(&vector_last(&slowest->calls)->callees.all);
}

static void trim(struct slowest *slowest)
{
	vector_sort(&slowest->calls, compare_calls);
	if (!slowest->limit || slowest->calls.count < slowest->limit)
		return;
	keep_first(slowest, slowest->limit);
	slowest->floor_ns = vector_last(&slowest->calls)->duration_ns;
}

bool slowest_offer(struct slowest *slowest, struct slow_call call)
{
	slowest->offered++;
	bool is_fast = call.duration_ns < slowest->floor_ns;
	if (is_fast || !vector_push(&slowest->calls, call)) {
		vector_fini(&call.callees.all);
		return is_fast;
	}
	if (slowest->calls.count == 2 * slowest->limit)
		trim(slowest);
	return true;
}

void slowest_mark_preempted(struct slowest *slowest, const struct trace_thread *thread,
			    uint64_t time_ns, uint64_t ns)
{
	for (size_t i = slowest->calls.count; i--;) {
		struct slow_call *call = &slowest->calls.items[i];
		if (call->thread != thread)
			continue;
		if (call->end_ns <= time_ns && !slowest->limit)
			break; // without a limit they stay in the order of their ends
		if (call->start_ns <= time_ns && time_ns < call->end_ns)
			call->hindrance.preempted_ns =
				MIN(call->hindrance.preempted_ns + ns, call->duration_ns);
	}
}

static void sort_siblings(struct callee *all, uint32_t *first)
{
	uint32_t rest = *first;
	for (*first = 0; rest;) {
		uint32_t moved = rest, *link = first;
		rest = all[moved - 1].next_sibling;
		while (*link && all[*link - 1].time_ns >= all[moved - 1].time_ns)
			link = &all[*link - 1].next_sibling;
		all[moved - 1].next_sibling = *link;
		*link = moved;
	}
}

void slowest_settle(struct slowest *slowest)
{
	trim(slowest);
	vector_each(call, &slowest->calls) {
		sort_siblings(call->callees.all.items, &call->callees.first);
		vector_each(callee, &call->callees.all)
			sort_siblings(call->callees.all.items, &callee->first_child);
	}
}

void slowest_clear(struct slowest *slowest)
{
	keep_first(slowest, 0);
	vector_fini(&slowest->calls);
	map_fini(&slowest->verdicts);
	slowest->offered = slowest->floor_ns = 0;
}
