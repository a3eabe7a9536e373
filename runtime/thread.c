// Allocation of threads. Each has one mapping: a guard page, its held calls, the runtime's stack,
// the stack of our signal handler, room for a signal's vector state, the struct, and a spare chunk.
#include "thread.h"

#include "calls.h"
#include "lookup.h"
#include "native.h"
#include "probes.h"
#include "switch.h"

#define STACK_BYTES (64ul << 10)
#define ALTSTACK_BYTES (MAX_VECTOR_STATE_BYTES + (16ul << 10))
#define STACK_OFFSET (PAGE_BYTES + HELD_CALLS_BYTES)
#define STRUCT_OFFSET (STACK_OFFSET + STACK_BYTES + ALTSTACK_BYTES + MAX_VECTOR_STATE_BYTES)

#define CHUNK_OFFSET ALIGN_UP(STRUCT_OFFSET + sizeof(struct thread), PAGE_BYTES)

#define CHECK_PLACE(field, place) _Static_assert(offsetof(struct thread, field) == (place), #field)
CHECK_PLACE(regs, THREAD_REGS);
CHECK_PLACE(flags, THREAD_FLAGS);
CHECK_PLACE(pc, THREAD_PC);
CHECK_PLACE(log, THREAD_LOG);
CHECK_PLACE(self, THREAD_SELF);
CHECK_PLACE(stack_top, THREAD_STACK_TOP);
CHECK_PLACE(destination, THREAD_DESTINATION);
CHECK_PLACE(calls, THREAD_CALLS);
CHECK_PLACE(target, THREAD_TARGET);
CHECK_PLACE(gate_sp, THREAD_GATE_SP);
CHECK_PLACE(leave, THREAD_LEAVE);
CHECK_PLACE(exit, THREAD_EXIT);
CHECK_PLACE(attention, THREAD_ATTENTION);
CHECK_PLACE(in_use, THREAD_IN_USE);
CHECK_PLACE(restart, THREAD_RESTART);
CHECK_PLACE(kicked_from, THREAD_KICKED);

#define PLACE(field) offsetof(struct sigcontext, field)
static const uint8_t context_places[X86_REGISTERS] = {
	PLACE(rax), PLACE(rcx), PLACE(rdx), PLACE(rbx), PLACE(rsp), PLACE(rbp),
	PLACE(rsi), PLACE(rdi), PLACE(r8),  PLACE(r9),	PLACE(r10), PLACE(r11),
	PLACE(r12), PLACE(r13), PLACE(r14), PLACE(r15),
};

static struct thread *threads;

static struct thread *unused_thread(void)
{
	for (struct thread *thread = threads; thread; thread = thread->next)
		if (!thread->in_use)
			return thread;

	uint8_t *memory = system_allocate(CHUNK_OFFSET + LOG_CHUNK_STRIDE);
	if (sys(mprotect, memory, PAGE_BYTES, PROT_NONE) < 0)
		native_give_up(TOO_MANY_MAPPINGS);
	struct thread *thread = (struct thread *)(memory + STRUCT_OFFSET);
	thread->next = threads;
	threads = thread;
	return thread;
}

struct thread *thread_new(void)
{
	struct thread *thread = unused_thread();
	struct thread *next = thread->next;
	struct probed_call *probed_calls = thread->probed_calls;
	memset(thread, 0, sizeof(*thread));
	thread->next = next;
	thread->probed_calls = probed_calls;
	thread->return_bound = NO_RETURN_BOUND;
	thread->discard_chunk = (uint8_t *)thread - STRUCT_OFFSET + CHUNK_OFFSET;
	lookup_tell(thread);

	thread->self = thread;
	thread->leave[WAY_OUT_PLAIN] = cache_leave;
	thread->leave[WAY_OUT_CALL] = cache_leave_at_call;
	thread->leave[WAY_OUT_RETURN] = cache_leave_at_return;
	thread->leave[WAY_OUT_JUMP] = cache_leave_at_jump;
	calls_init(thread, (uint8_t *)thread - STRUCT_OFFSET + PAGE_BYTES);
	thread->in_use = true;
	thread->stack_top = (uint8_t *)thread - STRUCT_OFFSET + STACK_OFFSET + STACK_BYTES;
	thread->altstack = (stack_t){ .ss_sp = thread->stack_top, .ss_size = ALTSTACK_BYTES };
	thread->arrival.vector_state = thread->stack_top + ALTSTACK_BYTES;
	thread->program_altstack.ss_flags = SS_DISABLE;
	return thread;
}

void thread_adopt(struct thread *thread)
{
	system_set_gs((uint64_t)thread);
	sys(sigaltstack, &thread->altstack, 0);
	thread->pid = (uint32_t)sys(getpid, 0);
	thread->tid = (uint32_t)sys(gettid, 0);
}

struct thread *thread_first(void)
{
	return threads;
}

bool thread_is_alone(void)
{
	for (struct thread *thread = threads; thread; thread = thread->next)
		if (thread->in_use && thread != thread_current())
			return false;
	return true;
}

void thread_release(struct thread *thread)
{
	thread->in_cache = false;
	thread->in_use = false;
}

void registers_from_context(uint64_t regs[X86_REGISTERS], const struct sigcontext *context)
{
	for (unsigned i = 0; i < X86_REGISTERS; i++)
		regs[i] = load_u64((const uint8_t *)context + context_places[i]);
}

void registers_to_context(struct sigcontext *context, const uint64_t regs[X86_REGISTERS])
{
	for (unsigned i = 0; i < X86_REGISTERS; i++)
		store_u64((uint8_t *)context + context_places[i], regs[i]);
}
