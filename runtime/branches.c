// The code of calls, returns and indirect jumps, which are either logged in full or held (calls.h).
//
// A log entry counts once the cursor has moved past it. Whatever faults before that, a guard page
// included, is rolled back, and the instruction runs again. JRCXZ is the one test that leaves the
// flags alone, and NOT and LEA are how to subtract without them.
#include "translation.h"

#include "calls.h"
#include "lookup.h"
#include "native.h"
#include "switch.h"

#define RETURN_SPILLS (MARK_SPILLED(RCX) | MARK_SPILLED(RSI) | MARK_SPILLED(RDI))
#define HELD(field) ((int32_t)offsetof(struct held_call, field))
#define WORD_BYTES 8

static void spill_for_lookup(struct translation *t)
{
	mark(t, t->pc, 0);
	spill(t, RAX);
	spill(t, RCX);
}

/** Commits the log entry, and jumps to the chain of checked entries for the address in RAX. */
static enum sequel look_up_target(struct translation *t, size_t entry_bytes)
{
	advance_log(t, entry_bytes);
	mark(t, 0, LOOKUP_SPILLS | MARK_PC_IN_RAX);
	if (t->is_step) {
		emit_move_constant(&t->code, RCX, (uint64_t)cache_miss);
		emit_jump_register(&t->code, RCX);
	} else {
		lookup_emit_jump(t);
	}
	return SEQUEL_NONE;
}

void emit_checked_entry(struct translation *t)
{
	t->code_kind = CODE_LOOKUP;
	mark(t, 0, LOOKUP_SPILLS | MARK_PC_IN_RAX);
	if (t->pc <= INT32_MAX) {
		emit_lea(&t->code, RCX, RAX, -(int32_t)t->pc);
	} else {
		load_address(t, RCX, t->pc);
		emit_not(&t->code, RCX);
		emit_lea_sum(&t->code, RCX, RAX, 1);
	}
	uint8_t *found = emit_short_branch(&t->code, X86_JRCXZ);
	if (t->zone->chain_next)
		emit_jump_rip(&t->code, t->zone->chain_next);
	else
		emit_jump(&t->code, *lookup_chain(t->pc));
	land_short_branch(found, t->code);
	mark(t, t->pc, LOOKUP_SPILLS);
	unspill(t, RAX);
	unspill(t, RCX);
	t->code_kind = CODE_ADDED;
}

static void log_call(struct translation *t, const struct x86_insn *insn)
{
	uint64_t next = t->pc + insn->length;
	bool logged = !x86_is_call_to_next(insn);
	unsigned spilled = next > INT32_MAX ? MARK_SPILLED(RAX) : 0;

	mark(t, t->pc, 0);
	if (spilled) {
		spill(t, RAX);
		mark(t, t->pc, spilled);
		load_address(t, RAX, next);
	}
	if (logged && spilled)
		emit_store(&t->code, LOG_REGISTER, ENTRY_ADDRESS, RAX);
	else if (logged)
		emit_store_s32(&t->code, LOG_REGISTER, ENTRY_ADDRESS, (int32_t)next);
	if (logged)
		finish_entry(t, LOG_CALL);

	if (spilled)
		emit_push(&t->code, RAX);
	else
		emit_push_s32(&t->code, (int32_t)next);
	mark(t, logged ? t->pc : next, spilled | (logged ? MARK_SP_IN_LOG : 0));
	if (spilled)
		unspill(t, RAX);
	if (logged)
		advance_log(t, LOG_SHORT_ENTRY_BYTES);
}

static enum sequel log_return(struct translation *t, int32_t arguments)
{
	spill_for_lookup(t);
	mark(t, t->pc, LOOKUP_SPILLS);
	emit_load(&t->code, RAX, RSP, 0);
	emit_store(&t->code, LOG_REGISTER, ENTRY_ADDRESS, RAX);
	finish_entry(t, LOG_RETURN);
	emit_lea(&t->code, RSP, RSP, 8 + arguments);
	mark(t, t->pc, LOOKUP_SPILLS | MARK_SP_IN_LOG);
	return look_up_target(t, LOG_SHORT_ENTRY_BYTES);
}

static enum sequel log_indirect(struct translation *t, const uint8_t *bytes,
				const struct x86_insn *insn)
{
	spill_for_lookup(t);
	load_branch_operand(t, bytes, insn);
	if (insn->class == X86_JUMP_INDIRECT) {
		emit_store(&t->code, LOG_REGISTER, ENTRY_ADDRESS, RAX);
		finish_entry(t, LOG_JUMP);
		return look_up_target(t, LOG_SHORT_ENTRY_BYTES);
	}
	load_address(t, RCX, t->pc + insn->length);
	emit_store(&t->code, LOG_REGISTER, ENTRY_EXTRA, RAX);
	emit_store(&t->code, LOG_REGISTER, ENTRY_ADDRESS, RCX);
	finish_entry(t, LOG_CALL_INDIRECT);
	emit_push(&t->code, RCX);
	mark(t, t->pc, LOOKUP_SPILLS | MARK_SP_IN_LOG);
	return look_up_target(t, sizeof(struct log_entry));
}

/** Stores the return address as a push would, and leaves the new stack pointer in @reg. */
static void begin_held_call(struct translation *t, unsigned reg, uint64_t next, unsigned state)
{
	load_address(t, reg, next);
	emit_store(&t->code, RSP, -WORD_BYTES, reg);
	emit_lea(&t->code, reg, RSP, -WORD_BYTES);
	mark(t, t->pc, state);
	emit_load_gs(&t->code, RSP, THREAD_CALLS);
}

/** Fills in the held call after the real one. cache_leave_at_call() and calls.c do the same. */
static void complete_held_call(struct translation *t, unsigned sp)
{
	emit_push_memory(&t->code, sp, 0);
	emit_push(&t->code, sp);
	emit_push(&t->code, LOG_REGISTER);
	emit_store_u8(&t->code, RSP, HELD_CALL_STALE_BYTE, HELD_CALL_STALE);
	emit_store_gs(&t->code, THREAD_CALLS, RSP);
}

void emit_call_entry(struct translation *t)
{
	t->code_kind = CODE_CALL;
	mark(t, t->pc, MARK_SPILLED(RAX) | MARK_IN_CALL);
	complete_held_call(t, RAX);
	mark(t, t->pc, MARK_SPILLED(RAX) | MARK_AFTER_CALL);
	emit_move(&t->code, RSP, RAX);
	unspill(t, RAX);
	t->code_kind = CODE_ADDED;
}

/** Emits what the real return comes back to. */
static enum sequel come_back(struct translation *t, uint64_t next)
{
	t->code_kind = CODE_RETURN;
	t->waypoint = 0;
	t->pc = next;
	mark(t, next, RETURN_SPILLS | MARK_IN_RETURN);
	emit_store_gs(&t->code, THREAD_CALLS, RSP);
	mark(t, next, MARK_SPILLED(RSI) | MARK_AFTER_RETURN);
	emit_move(&t->code, RSP, RSI);
	unspill(t, RSI);
	return SEQUEL_JOIN;
}

static enum sequel hold_call(struct translation *t, const struct x86_insn *insn)
{
	mark(t, t->pc, 0);
	spill(t, RAX);
	mark(t, t->pc, MARK_SPILLED(RAX));
	begin_held_call(t, RAX, t->pc + insn->length, MARK_SPILLED(RAX) | MARK_BEFORE_CALL);
	branch_to(t, X86_AS_CALL, x86_target(insn, t->pc));
	return come_back(t, t->pc + insn->length);
}

static void store_target(struct translation *t)
{
	emit_store(&t->code, LOG_REGISTER, ENTRY_ADDRESS, RAX);
	emit_store_u8(&t->code, LOG_REGISTER, 0, LOG_TARGET);
}

static enum sequel hold_indirect_call(struct translation *t, const uint8_t *bytes,
				      const struct x86_insn *insn)
{
	spill_for_lookup(t);
	load_branch_operand(t, bytes, insn);
	store_target(t);
	begin_held_call(t, RCX, t->pc + insn->length, LOOKUP_SPILLS | MARK_BEFORE_INDIRECT_CALL);
	t->calls[t->call_count].displacement = emit_branch(&t->code, X86_AS_CALL);
	t->calls[t->call_count].is_past_waypoint = t->waypoint;
	t->calls[t->call_count++].pc = t->pc;
	return come_back(t, t->pc + insn->length);
}

void finish_indirect_calls(struct translation *t)
{
	t->code_kind = CODE_INDIRECT;
	for (unsigned i = 0; i < t->call_count; i++) {
		patch_branch(t->calls[i].displacement, t->code);
		mark(t, t->calls[i].pc,
		     LOOKUP_SPILLS | MARK_BEFORE_INDIRECT_CALL |
			     (t->calls[i].is_past_waypoint ? MARK_PAST_WAYPOINT : 0));
		complete_held_call(t, RCX);
		mark(t, 0, LOOKUP_SPILLS | MARK_AFTER_INDIRECT_CALL);
		emit_move(&t->code, RSP, RCX);
		look_up_target(t, LOG_TARGET_BYTES);
	}
}

/** Puts @reg + @offset, less the @field of the held call at @call, in RCX. */
static void subtract_held(struct translation *t, unsigned reg, int32_t offset, unsigned call,
			  int32_t field)
{
	emit_load(&t->code, RCX, call, field);
	emit_not(&t->code, RCX);
	emit_lea_sum(&t->code, RCX, reg, offset + 1);
}

/** Leaves by a stub of @kind unless RCX is 0, and returns where the jump to that is. */
static uint8_t *exit_unless_zero(struct translation *t, enum exit_kind kind, uint32_t detail)
{
	uint8_t *is_zero = emit_short_branch(&t->code, X86_JRCXZ), *exit = t->code;
	emit_jump(&t->code, cache_new_stub(t->zone, kind, t->pc, detail));
	land_short_branch(is_zero, t->code);
	return exit;
}

static enum sequel return_to_held_call(struct translation *t, int32_t arguments)
{
	mark(t, t->pc, 0);
	spill(t, RCX);
	spill(t, RSI);
	spill(t, RDI);
	mark(t, t->pc, RETURN_SPILLS);
	emit_load(&t->code, RSI, RSP, 0);
	emit_load_gs(&t->code, RDI, THREAD_CALLS);
	subtract_held(t, RSP, 0, RDI, HELD(sp));
	// A function that drops a varying number of arguments, as V8's do, pushes the address anew.
	if (t->follows_push)
		emit_clear_low_byte(&t->code, RCX);
	const uint8_t *exit = exit_unless_zero(t, EXIT_RETURN, (uint32_t)arguments);
	subtract_held(t, RSI, 0, RDI, HELD(return_pc));
	uint8_t *matches = emit_short_branch(&t->code, X86_JRCXZ);
	land_short_branch(emit_short_branch(&t->code, X86_SHORT_JUMP), exit);
	land_short_branch(matches, t->code);

	emit_store_u8(&t->code, LOG_REGISTER, 0, LOG_TAKEN);
	emit_lea(&t->code, RSI, RSP, WORD_BYTES + arguments);
	advance_log(t, 1);
	mark(t, 0, RETURN_SPILLS | MARK_IN_RETURN);
	emit_lea(&t->code, RSP, RDI, HELD(return_code));
	unspill(t, RCX);
	unspill(t, RDI);
	emit_return(&t->code);
	return SEQUEL_NONE;
}

/** A jump needs no hint while the stack pointer is within SMALL_FRAME_BYTES of the last call's. */
static enum sequel jump_within_held_call(struct translation *t, const uint8_t *bytes,
					 const struct x86_insn *insn)
{
	_Static_assert(SMALL_FRAME_BYTES == 256 << 2, "the rotation leaves one byte");
	spill_for_lookup(t);
	load_branch_operand(t, bytes, insn);
	if (!t->is_stub) {
		emit_load_gs(&t->code, RCX, THREAD_CALLS);
		subtract_held(t, RSP, SMALL_FRAME_BYTES - WORD_BYTES, RCX, HELD(sp));
		emit_rotate_right(&t->code, RCX, 2);
		emit_clear_low_byte(&t->code, RCX);
		exit_unless_zero(t, EXIT_JUMP, 0);
	}
	store_target(t);
	return look_up_target(t, LOG_TARGET_BYTES);
}

enum sequel translate_transfer(struct translation *t, const uint8_t *bytes,
			       const struct x86_insn *insn)
{
	bool holds = boot_parameters.holds_calls;
	if (insn->class == X86_RETURN) {
		int32_t arguments = insn->immediate_size ? load_u16(bytes + insn->length - 2) : 0;
		return holds ? return_to_held_call(t, arguments) : log_return(t, arguments);
	}
	if (insn->class != X86_CALL)
		return !holds				  ? log_indirect(t, bytes, insn)
		       : insn->class == X86_CALL_INDIRECT ? hold_indirect_call(t, bytes, insn)
							  : jump_within_held_call(t, bytes, insn);
	if (holds && !x86_is_call_to_next(insn))
		return hold_call(t, insn);
	log_call(t, insn);
	t->pc = x86_target(insn, t->pc);
	return SEQUEL_JOIN;
}
