// An exception or a longjmp leaves calls open, and they cannot be told from those on another
// coroutine's stack. So a call stays on the list until it returns, or its place is used again.
#include "probes.h"

#include "log.h"
#include "note.h"
#include "shmem.h"
#include "switch.h"
#include "waypoints.h"

#define MAX_PROBED_DEPTH (1u << 18)
#define SEARCHED_CALLS 64	      // from the innermost one
#define SAME_STACK_BYTES (16ul << 10) // no two stacks are taken to be closer

struct probed_call {
	uint64_t sp, return_pc; // at the entry
	uint64_t start_ns;	// 0 until it has its event
	uint32_t probe;
};

static uint64_t read_xmm(unsigned number)
{
	uint64_t value = 0;
#define READ(n)            \
	if (number == (n)) \
	__asm__ volatile("movq %%xmm" #n ", %0" : "=r"(value))
	READ(0);
	READ(1);
	READ(2);
	READ(3);
	READ(4);
	READ(5);
	READ(6);
	READ(7);
	READ(8);
	READ(9);
	READ(10);
	READ(11);
	READ(12);
	READ(13);
	READ(14);
	READ(15);
#undef READ
	return value;
}

static bool read_value(const struct thread *thread, const struct probed_call *call,
		       struct location location, size_t size, uint64_t *value)
{
	unsigned base = location.base;
	uint64_t number =
		(uint64_t)location.offset + (base < BASE_XMM0	  ? thread->regs[base]
					     : base < BASE_FRAME  ? read_xmm(base - BASE_XMM0)
					     : base == BASE_FRAME ? call->sp + sizeof(uint64_t)
					     : base == BASE_PC	  ? thread->pc
								  : 0);
	*value = location.is_in_memory ? 0 : number;
	return base < BASE_UNKNOWN &&
	       (!location.is_in_memory ||
		copy_checked(value, (const void *)number, MIN(size, sizeof(*value))));
}

static void read_text(const struct thread *thread, const struct probed_call *call,
		      const struct fetch *fetch, struct fetched *fetched, char *text)
{
	uint64_t slice[2] = { fetched->value, 0 };
	if (fetch->text == TEXT_TERMINATED) {
		size_t size = copy_text_checked(text, slice[0], MAX_FETCHED_TEXT_BYTES + 1);
		if (!size)
			return;
		slice[1] = size - !text[size - 1];
	} else if (!(fetch->text == TEXT_COUNTED
			     ? read_value(thread, call, fetch->length, sizeof(*slice), &slice[1])
			     : copy_checked(slice, (const void *)slice[0], sizeof(slice))) ||
		   !copy_checked(text, (const void *)slice[0],
				 MIN(slice[1], MAX_FETCHED_TEXT_BYTES))) {
		return;
	}
	fetched->has_text = true;
	fetched->is_cut = slice[1] > MAX_FETCHED_TEXT_BYTES;
	fetched->text_size = (uint8_t)MIN(slice[1], MAX_FETCHED_TEXT_BYTES);
}

/** Sends an event of @call, and returns its time. */
static uint64_t send_event(struct thread *thread, const struct probed_call *call,
			   const struct fetch *fetches, unsigned count)
{
	char payload[MAX_FETCHES * (sizeof(struct fetched) + MAX_FETCHED_TEXT_BYTES) + 1];
	size_t size = 0;
	for (unsigned i = 0; i < count; i++) {
		struct fetch fetch = fetches[i];
		uint64_t value;
		bool has_value = read_value(thread, call, fetch.value, fetch.size, &value);
		struct fetched fetched = { value, has_value };
		if (has_value && fetch.text && (value || fetch.text == TEXT_COUNTED))
			read_text(thread, call, &fetch, &fetched, payload + size + sizeof(fetched));
		memcpy(payload + size, &fetched, sizeof(fetched));
		size += sizeof(fetched) + fetched.text_size;
	}
	log_interrupt(thread);
	uint64_t time_ns = clock_next_ns();
	note_send((struct note){ NOTE_PROBE, .time_ns = time_ns,
				 .probe = { call->probe, call->start_ns } },
		  payload, size);
	log_hint(thread, HINT_EVENT, time_ns);
	return time_ns;
}

static uint32_t first_searched(const struct thread *thread)
{
	return thread->probed_depth - MIN(thread->probed_depth, SEARCHED_CALLS);
}

/** Watches the calls whose stack pointers are @sp or above. */
static void watch_from(struct thread *thread, uint64_t sp)
{
	uint64_t lowest = NO_RETURN_BOUND, since_ns = 0;
	for (uint32_t i = thread->probed_depth; i-- > first_searched(thread);) {
		const struct probed_call *call = &thread->probed_calls[i];
		lowest = call->sp >= sp ? MIN(lowest, call->sp) : lowest;
		since_ns = call->sp >= sp && shmem_probe(call->probe)->slow_ns ? call->start_ns
									       : since_ns;
	}
	thread->return_bound = -lowest;
	if (thread->slot && (since_ns || thread->slot->slowness.since_ns))
		thread->slot->slowness.since_ns = since_ns;
}

static void remove_call(struct thread *thread, uint32_t index)
{
	for (thread->probed_depth--; index < thread->probed_depth; index++)
		thread->probed_calls[index] = thread->probed_calls[index + 1];
}

static void enter(struct thread *thread, uint32_t index, const struct probe *probe)
{
	struct probed_call new = { thread->regs[RSP], .probe = index };
	if (!copy_checked(&new.return_pc, (const void *)new.sp, sizeof(new.return_pc)))
		return;
	if (!thread->probed_calls) {
		process_lock();
		thread->probed_calls = system_allocate(MAX_PROBED_DEPTH * sizeof(new));
		process_unlock();
	}
	// A tail call has the place and the return address of its caller, and returns for both.
	for (uint32_t i = thread->probed_depth, first = first_searched(thread); i-- > first;) {
		const struct probed_call *old = &thread->probed_calls[i];
		bool has_same_frame = old->sp == new.sp && old->return_pc == new.return_pc;
		if (has_same_frame && old->probe == index && probe->may_loop)
			return;
		if (has_same_frame ? old->probe == index : new.sp - old->sp < SAME_STACK_BYTES)
			remove_call(thread, i);
	}
	if (thread->probed_depth == MAX_PROBED_DEPTH) {
		thread->probed_depth /= 2;
		memcpy(thread->probed_calls, thread->probed_calls + thread->probed_depth,
		       thread->probed_depth * sizeof(new));
	}
	new.start_ns = probe->slow_ns ? clock_now_ns() : 0;
	thread->probed_calls[thread->probed_depth++] = new;
	watch_from(thread, new.sp);
}

static bool is_recorded(const struct thread *thread)
{
	return thread->slot && !thread->paused_log;
}

void probes_reach(struct thread *thread, struct waypoint waypoint)
{
	const struct probe *probe = shmem_probe(waypoint.probe);
	if (waypoint.actions & WAYPOINT_ENTER)
		enter(thread, waypoint.probe, probe);
	if (!(waypoint.actions & WAYPOINT_FETCH) || !is_recorded(thread))
		return;
	// The end of a prologue may be the head of a loop.
	for (uint32_t i = thread->probed_depth; i-- > first_searched(thread);) {
		struct probed_call *call = &thread->probed_calls[i];
		if (call->probe != waypoint.probe || call->sp < thread->regs[RSP])
			continue;
		if (!call->start_ns)
			call->start_ns = send_event(thread, call, probe->fetches,
						    MIN(probe->count, MAX_FETCHES));
		return;
	}
}

static void finish(struct thread *thread, const struct probed_call *call)
{
	const struct probe *probe = shmem_probe(call->probe);
	if (!probe->slow_ns) {
		if (call->start_ns && is_recorded(thread))
			send_event(thread, call, &probe->result, probe->result_count != 0);
		return;
	}
	uint64_t duration_ns = clock_now_ns() - call->start_ns;
	if (duration_ns < probe->slow_ns || !thread->slot ||
	    thread->slot->slowness.reported_ns == call->start_ns)
		return;
	thread->slot->slowness.duration_ns = duration_ns;
	process_lock();
	waypoints_trigger(thread);
	process_unlock();
}

void probes_return(struct thread *thread)
{
	uint64_t sp = thread->regs[RSP], return_pc;
	if (!thread->probed_depth || !copy_checked(&return_pc, (const void *)sp, sizeof(return_pc)))
		return;
	for (uint32_t i = thread->probed_depth, first = first_searched(thread); i-- > first;) {
		struct probed_call call = thread->probed_calls[i];
		if (sp - call.sp >= SAME_STACK_BYTES)
			continue;
		remove_call(thread, i);
		if (call.sp == sp && call.return_pc == return_pc)
			finish(thread, &call);
	}
	watch_from(thread, sp + 1);
}
