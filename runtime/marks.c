// Finding the mark of an address, and reading the program's state by it.
#include "marks.h"

#include "cache.h"
#include "calls.h"
#include "log.h"

#define ARITHMETIC_FLAGS 0xd5u // those that LAHF copies

/** A stub is reached from the middle of a branch's code, if that is why it is there. */
static unsigned state_at_stub(enum exit_kind kind)
{
	if (kind == EXIT_CALL)
		return MARK_SPILLED(RAX) | MARK_IN_CALL;
	if (kind == EXIT_RETURN)
		return MARK_SPILLED(RCX) | MARK_SPILLED(RSI) | MARK_SPILLED(RDI);
	return kind == EXIT_JUMP ? MARK_SPILLED(RAX) | MARK_SPILLED(RCX) : 0;
}

/** Returns the mark in force at @address, with its own pc, and an offset up to that address. */
static struct mark mark_at(const struct zone *zone, uint64_t address)
{
	if (address >= (uint64_t)zone->stubs) {
		const struct exit_stub *stub =
			zone->stubs + (address - (uint64_t)zone->stubs) / sizeof(*stub);
		return (struct mark){ 0, CODE_ADDED, cache_stub_pc(stub),
				      state_at_stub(stub->kind) };
	}

	// Marks that another thread adds meanwhile are all beyond this address.
	uint32_t offset = (uint32_t)(address - (uint64_t)zone->start);
	uint32_t low = 0, high = zone->mark_count;
	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;
		if (zone->marks[middle].offset <= offset)
			low = middle;
		else
			high = middle;
	}
	struct mark mark = zone->marks[low];
	mark.offset = offset - mark.offset;
	mark.pc += zone->bias;
	return mark;
}

static uint64_t pc_at(const struct thread *thread, struct mark mark,
		      const struct sigcontext *context)
{
	switch (mark_phase(mark.state)) {
	case MARK_PC_IN_RAX:
	case MARK_AFTER_INDIRECT_CALL:
		return context->rax;
	case MARK_IN_RETURN:
		return thread->calls->return_pc;
	case MARK_LINEAR:
		return sign_extend(mark.pc, 48) + mark.offset;
	default:
		return sign_extend(mark.pc, 48);
	}
}

static uint64_t sp_at(const struct thread *thread, struct mark mark,
		      const struct sigcontext *context)
{
	switch (mark_phase(mark.state)) {
	case MARK_SP_IN_LOG:
		return load_u64(thread->log + offsetof(struct log_entry, sp));
	case MARK_BEFORE_CALL:
		return context->rax + sizeof(uint64_t);
	case MARK_BEFORE_INDIRECT_CALL:
		return context->rcx + sizeof(uint64_t);
	case MARK_IN_CALL:
	case MARK_AFTER_CALL:
		return context->rax;
	case MARK_AFTER_INDIRECT_CALL:
		return context->rcx;
	case MARK_IN_RETURN:
	case MARK_AFTER_RETURN:
		return context->rsi;
	default:
		return context->rsp;
	}
}

static uint8_t *cursor_at(const struct thread *thread, struct mark mark,
			  const struct sigcontext *context)
{
	uint64_t live[X86_REGISTERS];
	registers_from_context(live, context);
	uint8_t *cursor = mark.state & MARK_BORROWED ? thread->log : (uint8_t *)live[LOG_REGISTER];
	if (mark_phase(mark.state) == MARK_AFTER_INDIRECT_CALL)
		return cursor + LOG_TARGET_BYTES;
	return cursor -
	       (mark_phase(mark.state) == MARK_BRANCH && mark.offset >= LOG_BIT_CODE_BYTES);
}

uint64_t marks_transfer_at(uint64_t address)
{
	const struct zone *zone = cache_zone_at(address);
	struct mark mark = zone ? mark_at(zone, address) : (struct mark){ 0 };
	bool is_transfer =
		mark.code == CODE_CALL || mark.code == CODE_RETURN || mark.code == CODE_INDIRECT;
	return is_transfer ? sign_extend(mark.pc, 48) : 0;
}

/** Tells whether the entry before @cursor looks like that of a return to @pc. */
static bool follows_return(const struct thread *thread, const uint8_t *cursor, uint64_t pc)
{
	return cursor - thread->chunk >= LOG_SHORT_ENTRY_BYTES &&
	       load_u64(cursor - LOG_SHORT_ENTRY_BYTES) == (pc << 8 | LOG_RETURN);
}

bool marks_locate(const struct thread *thread, const struct sigcontext *context,
		  struct cache_place *place)
{
	const struct zone *zone = cache_zone_at(context->rip);
	if (!zone)
		return false;
	struct mark mark = mark_at(zone, context->rip);
	unsigned phase = mark_phase(mark.state);
	*place = (struct cache_place){ pc_at(thread, mark, context),
				       cursor_at(thread, mark, context), mark.code,
				       phase == MARK_IN_CALL };
	// An interrupt comes after the instruction that took the time, which may be a copy still.
	if (phase == MARK_PC_IN_RAX || mark.code == CODE_LOOKUP)
		place->code = follows_return(thread, place->cursor, place->pc) ? CODE_RETURN_LOOKUP
									       : CODE_LOOKUP;
	else if (!mark.offset && context->rip > (uint64_t)zone->start &&
		 context->rip < (uint64_t)zone->stubs &&
		 mark_at(zone, context->rip - 1).code == CODE_OWN)
		place->code = CODE_OWN;
	return phase != MARK_NOT_TAKEN; // the log is not final there
}

unsigned marks_recover(struct thread *thread, const struct sigcontext *context)
{
	struct mark mark = mark_at(cache_zone_at(context->rip), context->rip);
	unsigned spilled = mark.state & 0xff, phase = mark_phase(mark.state);
	uint64_t live[X86_REGISTERS];
	registers_from_context(live, context);

	thread->log = cursor_at(thread, mark, context);
	if (!(mark.state & MARK_BORROWED))
		spilled |= MARK_SPILLED(LOG_REGISTER);
	for (unsigned reg = 0; reg < X86_REGISTERS; reg++)
		if (!(spilled & MARK_SPILLED(reg)))
			thread->regs[reg] = live[reg];
	thread->regs[RSP] = sp_at(thread, mark, context);
	thread->pc = pc_at(thread, mark, context);
	thread->flags = context->eflags;

	if (phase == MARK_FLAGS_IN_AX)
		thread->flags = (thread->flags & ~(uint64_t)(ARITHMETIC_FLAGS | OVERFLOW_FLAG)) |
				(live[RAX] >> 8 & ARITHMETIC_FLAGS) |
				(live[RAX] & 1) * OVERFLOW_FLAG;
	else if (phase == MARK_NOT_TAKEN)
		thread->log[-1] = LOG_NOT_TAKEN;
	else if (phase == MARK_IN_CALL)
		calls_finish_call(thread, thread->regs[RSP]);
	else if (phase == MARK_IN_RETURN)
		thread->calls++;
	if (mark.state & MARK_PAST_WAYPOINT) {
		thread->passed_waypoint = true;
		thread->passed_sp = thread->regs[RSP];
	}
	log_wipe_unfinished(thread);
	return phase;
}
