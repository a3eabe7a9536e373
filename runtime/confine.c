// Judging a filter before it takes effect.
#include "confine.h"

#include <linux/resource.h>
#include <linux/time.h>

#include "clock.h"
#include "native.h"
#include "switch.h"

#define CALL_US 1000 // after which no other thread is between the check of a call and the call

bool confine_hides_clocks;

static struct filters *own_filters(void)
{
	return (struct filters *)boot_parameters.legacy.filters;
}

void confine_init(void)
{
	const uint64_t clock[6] = { CLOCK_THREAD_CPUTIME_ID }, usage[6] = { RUSAGE_THREAD };
	confine_hides_clocks =
		own_filters() &&
		(!filters_allow(own_filters(), ALL_FILTERS, __NR_clock_gettime, clock) ||
		 !filters_allow(own_filters(), ALL_FILTERS, __NR_getrusage, usage));
}

static const char *find_need(const struct thread *thread, const struct filters *filters,
			     uint64_t set, enum runtime_stage stage)
{
	struct direct_means direct = boot_parameters.direct;
	direct.reads_clock &= clock_uses_vdso();
	return filters_find_need(filters, set, stage, thread->pid, direct);
}

/**
 * Adds the filter and stores its @set, or returns what it forbids. From then on no thread makes a
 * call of the runtime's that it minds, so it must first be tried in a copy. The lock is held.
 */
static const char *add(const struct thread *thread, struct sock_fprog program, uint64_t *set)
{
	static struct filters *trial;
	trial = trial ?: system_allocate(sizeof(*trial));
	trial->count = 0;
	size_t size = program.len * sizeof(*program.filter);
	if (program.len > BPF_MAXINSNS || !copy_checked(trial->code, program.filter, size))
		return NULL; // the kernel will refuse it
	const char *need = find_need(thread, trial, filters_add(trial, program.len), STAGE_RUNNING);
	if (need)
		return need;

	struct filters *filters = own_filters() ?: system_allocate(sizeof(*filters));
	if (!filters_have_room(filters, program.len))
		return "room to know all its filters";
	memcpy(filters->code + filters_end(filters), trial->code, size);
	*set = filters_add(filters, program.len);
	boot_parameters.legacy.filters = (uint64_t)filters;
	confine_init();
	return NULL;
}

long confine_set(struct call *call, uint64_t vaddr, bool for_all_threads)
{
	static struct message why; // it outlasts this stack
	struct thread *thread = call->thread;
	struct sock_fprog program;
	uint64_t set = 0;
	if (!vaddr)
		call_hand_back(call, "it enters seccomp's strict mode");
	if (!copy_checked(&program, (const void *)vaddr, sizeof(program)) || !program.len)
		return gated_syscall(call->number, call->arguments);

	process_lock();
	const char *need = add(thread, program, &set);
	if (need && !why.length) {
		message_add(&why, "it sets a seccomp filter that leaves the recorder without ");
		message_add(&why, need);
	}
	process_unlock();
	if (need)
		call_hand_back(call, why.text);
	if (for_all_threads && !thread_is_alone())
		system_sleep(CALL_US);

	long result = gated_syscall(call->number, call->arguments);
	process_lock();
	thread->filter_set |= result >= 0 ? set : 0;
	for (struct thread *other = thread_first(); other; other = other->next) {
		if (for_all_threads && result >= 0 && other->pid == thread->pid)
			other->filter_set = thread->filter_set;
		if (other->in_use && other->slot)
			other->slot->time.is_confined = confine_hides_clocks;
	}
	process_unlock();
	return result;
}

void confine_require_clock(const struct call *call)
{
	const uint64_t clock[6] = { CLOCK_MONOTONIC };
	if (own_filters() && !filters_allow(own_filters(), ALL_FILTERS, __NR_clock_gettime, clock))
		call_hand_back(call, "it gives up the vdso's clock, and its seccomp filter forbids "
				     "clock_gettime");
}

bool confine_allows(const struct call *call)
{
	uint64_t set = call->thread->filter_set;
	return likely(!set) || filters_allow(own_filters(), set, call->number, call->arguments);
}

const char *confine_find_need_of_exec(const struct thread *thread)
{
	return thread->filter_set
		       ? find_need(thread, own_filters(), thread->filter_set, STAGE_STARTING)
		       : NULL;
}
