// What the runtime does to a thread's held calls. branches.c makes the code that does the rest.
#include "calls.h"

#include "log.h"

#define NO_RETURN_PC 0x9e3779b97f4a7c15u // it is not canonical
#define ROOM (HELD_CALLS_BYTES / HELD_CALL_BYTES - RETURN_STACK_ENTRIES - 1)

_Static_assert(sizeof(struct held_call) == HELD_CALL_BYTES &&
		       HELD_CALL_STALE_BYTE == RETURN_STACK_ENTRIES * HELD_CALL_BYTES +
						       offsetof(struct held_call, sp) + 7,
	       "switch.S knows this layout");

void calls_init(struct thread *thread, uint8_t *memory)
{
	thread->calls = thread->calls_base = (struct held_call *)memory + ROOM;
	*thread->calls = (struct held_call){ .return_pc = NO_RETURN_PC };
}

void calls_finish_call(struct thread *thread, uint64_t sp)
{
	struct held_call *call = --thread->calls;
	call->cursor = thread->log;
	call->sp = sp;
	call->return_pc = *(const uint64_t *)sp;
	((uint8_t *)call)[HELD_CALL_STALE_BYTE] = HELD_CALL_STALE;
}

uint32_t calls_take_silent(struct thread *thread, const uint8_t *cursor, bool is_calling)
{
	size_t count = 0, known = cursor == thread->reported_cursor ? thread->reported_calls : 0;
	while (thread->calls + count < thread->calls_base && thread->calls[count].cursor == cursor)
		count++;
	thread->reported_cursor = cursor;
	thread->reported_calls = count + is_calling;
	return (uint32_t)(thread->reported_calls - MIN(known, thread->reported_calls));
}

bool calls_are_full(const struct thread *thread)
{
	return thread->calls == thread->calls_base - ROOM;
}

/** The encoder gives this branch a hint if it needs one, so later jumps from there need none. */
static void land(struct thread *thread, enum log_kind kind, uint64_t sp)
{
	log_branch(thread, kind, thread->target);
	thread->pc = thread->target;
	thread->calls_base->sp = thread->regs[RSP] = sp;
}

void calls_run_return(struct thread *thread, uint32_t arguments)
{
	land(thread, LOG_RETURN, thread->regs[RSP] + sizeof(uint64_t) + arguments);
}

void calls_run_jump(struct thread *thread)
{
	land(thread, LOG_JUMP, thread->regs[RSP]);
}
