// The translation of one instruction, and how conditional branches and times are logged.
#include "translation.h"

#include "debug.h"
#include "native.h"
#include "rare.h"
#include "regions.h"
#include "switch.h"
#include "tracepoint.h"
#include "waypoints.h"

#define OPCODE_CONDITIONAL_SHORT 0x70
#define OPCODE_FIRST_COUNTED 0xe0 // loop and jrcxz
#define OPCODE_PUSH 0x50	  // plus a register
#define OPCODE_POPF 0x9d
#define OPCODE_FAR_RETURN 0xcb
#define OPCODE_IRET 0xcf
#define OPCODE_CPUID 0xa2
#define MODRM_XGETBV 0xd0
#define SYSCALL_VECTOR 0x80

void translate_jump_away(struct translation *t)
{
	return_log_register(t);
	mark(t, t->pc, 0);
	branch_to(t, X86_ALWAYS, t->pc);
}

static enum sequel exit_here(struct translation *t, enum exit_kind kind, uint32_t detail)
{
	return_log_register(t);
	mark(t, t->pc, 0);
	emit_jump(&t->code, cache_new_stub(t->zone, kind, t->pc, detail));
	return SEQUEL_NONE;
}

/** Every loop has a direct branch backwards, or logs addresses anyway. */
static void log_place(struct translation *t, const struct x86_insn *insn)
{
	bool is_direct = insn->class == X86_CONDITIONAL || insn->class == X86_JUMP ||
			 insn->class == X86_CALL;
	if (!is_direct || x86_target(insn, t->pc) > t->pc)
		return;
	uint64_t word = t->pc << 8 | LOG_PLACE;
	mark(t, t->pc, 0);
	emit_store_u32(&t->code, LOG_REGISTER, 4, (uint32_t)(word >> 32));
	emit_store_u32(&t->code, LOG_REGISTER, 0, (uint32_t)word);
	advance_log(t, LOG_PLACE_BYTES);
}

/** Logs the time for the instruction at @vaddr, as the program stands before t->pc. */
static void log_time(struct translation *t, enum log_kind kind, uint64_t vaddr,
		     struct margins margins)
{
	mark(t, t->pc, 0);
	spill(t, RAX);
	spill(t, RDX);
	mark(t, t->pc, MARK_SPILLED(RAX) | MARK_SPILLED(RDX));
	emit_read_tsc(&t->code);
	emit_store_low_half(&t->code, LOG_REGISTER, ENTRY_EXTRA, RAX);
	emit_store_low_half(&t->code, LOG_REGISTER, ENTRY_EXTRA + 4, RDX);
	unspill(t, RAX);
	unspill(t, RDX);
	emit_store_s32(&t->code, LOG_REGISTER, ENTRY_ADDRESS, (int32_t)vaddr);
	emit_store_s32(&t->code, LOG_REGISTER, ENTRY_ADDRESS + 4, (int32_t)(vaddr >> 32));
	if (kind == LOG_TIMED_JUMP) {
		finish_entry(t, kind);
	} else {
		emit_store_u32(&t->code, LOG_REGISTER, ENTRY_SP, margins.before);
		emit_store_u32(&t->code, LOG_REGISTER, ENTRY_SP + 4, margins.after);
		emit_store_u8(&t->code, LOG_REGISTER, 0, (uint8_t)kind);
	}
	advance_log(t, sizeof(struct log_entry));
}

/** Most such branches lead to cold code, so the clock is read only on a way that does leave. */
static void time_conditional(struct translation *t, const struct x86_insn *insn, bool if_taken,
			     bool if_not_taken)
{
	uint8_t *stays = NULL;
	if (if_taken != if_not_taken && insn->opcode < OPCODE_FIRST_COUNTED) {
		mark(t, t->pc, 0);
		stays = emit_short_branch(&t->code, OPCODE_CONDITIONAL_SHORT |
							    ((insn->opcode & 15) ^ if_taken));
	}
	if (if_taken || if_not_taken)
		log_time(t, LOG_TIMED_CONDITIONAL, t->pc, (struct margins){ 0 });
	if (stays)
		land_short_branch(stays, t->code);
}

/** Reads the clock at a branch that may lead to another function. A direct jump is done with this.
 */
static void time_branch(struct translation *t, const struct x86_insn *insn)
{
	if (insn->class == X86_FAR || (insn->class == X86_CALL && x86_is_call_to_next(insn)))
		return;
	struct margins margins = regions_margins(t->pc);
	uint64_t target = x86_target(insn, t->pc);
	const struct region *own = region_at(t->pc), *other = region_at(target);
	bool leaves = margins.after ? target - t->pc + margins.before >=
					      (uint64_t)margins.before + margins.after
				    : own && other && own->mapping != other->mapping;
	if (insn->class == X86_CONDITIONAL)
		time_conditional(t, insn, leaves, margins.after == insn->length);
	else if (insn->class == X86_JUMP && (leaves || !margins.after))
		log_time(t, leaves ? LOG_TIMED_EXIT : LOG_TIMED_JUMP, t->pc, margins);
	else if (insn->class != X86_JUMP)
		log_time(t, LOG_TIME, t->pc, margins);
}

/** loop and jrcxz have no SETcc and no long form. */
static void translate_counted(struct translation *t, const struct x86_insn *insn)
{
	uint64_t next = t->pc + insn->length;
	mark(t, t->pc, MARK_BRANCH);
	emit_store_u8(&t->code, LOG_REGISTER, 0, LOG_TAKEN);
	advance_log(t, 1);
	if (insn->address_size_32)
		emit_u8(&t->code, X86_PREFIX_ADDRESS_SIZE);
	uint8_t *taken = emit_short_branch(&t->code, insn->opcode);

	mark(t, next, MARK_NOT_TAKEN);
	emit_store_u8(&t->code, LOG_REGISTER, -1, LOG_NOT_TAKEN);
	uint8_t *onward = emit_short_branch(&t->code, X86_SHORT_JUMP);

	land_short_branch(taken, t->code);
	mark(t, x86_target(insn, t->pc), 0);
	branch_to(t, X86_ALWAYS, x86_target(insn, t->pc));
	land_short_branch(onward, t->code);
}

static void translate_conditional(struct translation *t, const struct x86_insn *insn)
{
	if (insn->opcode >= OPCODE_FIRST_COUNTED) {
		translate_counted(t, insn);
		return;
	}
	unsigned condition = insn->opcode & 15;
	mark(t, t->pc, MARK_BRANCH);
	emit_store_condition(&t->code, LOG_REGISTER, condition);
	advance_log(t, 1);
	branch_to(t, condition, x86_target(insn, t->pc));
}

/** Copies an instruction that can only fault, so that the kernel picks the signal. */
static enum sequel translate_faulting(struct translation *t, const uint8_t *bytes, size_t length)
{
	mark(t, t->pc, 0);
	emit_bytes(&t->code, bytes, length);
	emit_invalid(&t->code);
	return SEQUEL_NONE;
}

static enum sequel translate_far(struct translation *t, const uint8_t *bytes,
				 const struct x86_insn *insn)
{
	if (insn->map == X86_MAP_0F) {
		if (insn->opcode == 0x05)
			return exit_here(t, EXIT_SYSCALL, insn->length);
		if (insn->opcode == 0x07 || insn->opcode == 0x35) // sysret, sysexit
			return translate_faulting(t, bytes, insn->length);
		return exit_here(t, EXIT_REFUSED, REFUSE_FAR_TRANSFER);
	}
	uint8_t vector = insn->opcode == 0xcd ? bytes[insn->length - 1] : 0;
	if (insn->opcode == 0xcc || vector == 3)
		return exit_here(t, EXIT_TRAP, insn->length);
	if (vector == SYSCALL_VECTOR)
		return exit_here(t, EXIT_LEGACY_SYSCALL, insn->length);
	if ((insn->opcode == OPCODE_FAR_RETURN || insn->opcode == OPCODE_IRET) &&
	    insn->rex & X86_REX_W)
		return exit_here(t, EXIT_FAR_RETURN, insn->opcode == OPCODE_IRET);
	if (insn->opcode == 0xcd && vector != 4)
		return translate_faulting(t, bytes, insn->length);
	return exit_here(t, EXIT_REFUSED, REFUSE_FAR_TRANSFER);
}

static bool is_xbegin(const struct x86_insn *insn)
{
	return insn->opcode == 0xc7 && insn->modrm == 0xf8 && insn->map == X86_MAP_ONE_BYTE;
}

/** The real instruction runs first, as only it can tell whether this CPU would refuse it. */
static enum sequel translate_xbegin(struct translation *t, const uint8_t *bytes,
				    const struct x86_insn *insn)
{
	if (insn->length != XBEGIN_BYTES || insn->prefix_length)
		return exit_here(t, EXIT_REFUSED, REFUSE_16_BIT_BRANCH);
	mark(t, t->pc, 0);
	spill(t, RAX);
	mark(t, t->pc, MARK_SPILLED(RAX));
	emit_empty_transaction(&t->code);
	unspill(t, RAX);
	return exit_here(t, EXIT_TRANSACTION, load_u32(bytes + XBEGIN_BYTES - sizeof(uint32_t)));
}

/** Leaves for the dispatcher, which comes back to the code that follows. */
static void visit_dispatcher(struct translation *t, enum exit_kind kind)
{
	return_log_register(t);
	mark(t, t->pc, 0);
	struct exit_stub *stub = cache_new_stub(t->zone, kind, t->pc, 0);
	emit_jump(&t->code, stub);
	stub->detail = (uint32_t)(t->code - t->zone->start);
}

static void check_return_bound(struct translation *t)
{
	mark(t, t->pc, 0);
	spill(t, RCX);
	mark(t, t->pc, MARK_SPILLED(RCX));
	emit_load_gs(&t->code, RCX, offsetof(struct thread, return_bound));
	emit_lea_sum(&t->code, RCX, RSP, 0);
	emit_take_top_byte(&t->code, RCX);
	uint8_t *is_watched = emit_short_branch(&t->code, X86_JRCXZ);
	unspill(t, RCX);
	uint8_t *onward = emit_short_branch(&t->code, X86_SHORT_JUMP);
	land_short_branch(is_watched, t->code);
	unspill(t, RCX);
	visit_dispatcher(t, EXIT_PROBED_RETURN);
	land_short_branch(onward, t->code);
}

static void check_if_risky(struct translation *t, const struct x86_insn *insn)
{
	if (insn->map == X86_MAP_ONE_BYTE && insn->opcode == OPCODE_POPF)
		visit_dispatcher(t, EXIT_POPF);
	else if (x86_is_escaped(insn, 0x01) && insn->modrm == 0xef)
		visit_dispatcher(t, EXIT_WRPKRU);
}

static enum sequel translate_branch(struct translation *t, const uint8_t *bytes,
				    const struct x86_insn *insn)
{
	// AMD and Intel disagree on what these do.
	if (insn->operand_size_16 && !(insn->rex & X86_REX_W) && insn->class != X86_FAR)
		return exit_here(t, EXIT_REFUSED, REFUSE_16_BIT_BRANCH);

	return_log_register(t);
	if (insn->class == X86_RETURN && boot_parameters.has_probes && !boot_parameters.holds_calls)
		check_return_bound(t);
	if (boot_parameters.logs_places)
		log_place(t, insn);
	if (boot_parameters.logs_times)
		time_branch(t, insn);
	t->code_kind = insn->class == X86_CONDITIONAL ? CODE_CONDITIONAL
		       : insn->class == X86_CALL      ? CODE_CALL
		       : insn->class == X86_RETURN    ? CODE_RETURN
						      : CODE_INDIRECT;
	switch (insn->class) {
	case X86_CONDITIONAL:
		translate_conditional(t, insn);
		t->pc += insn->length;
		return SEQUEL_JOIN;
	case X86_JUMP:
		t->pc = x86_target(insn, t->pc);
		return SEQUEL_JOIN;
	case X86_FAR:
		return translate_far(t, bytes, insn);
	default:
		return translate_transfer(t, bytes, insn);
	}
}

static enum sequel translate_bytes(struct translation *t, const uint8_t *bytes, size_t size)
{
	struct x86_insn insn;
	switch (x86_decode(bytes, size, &insn)) {
	case X86_DECODED:
		break;
	case X86_TRUNCATED:
		return exit_here(t, EXIT_FETCH, (uint32_t)size);
	case X86_INVALID:
		return translate_faulting(t, bytes, 0);
	case X86_UNKNOWN:
		return exit_here(t, EXIT_REFUSED, REFUSE_ENCODING);
	}

	if (insn.class != X86_PLAIN) {
		enum sequel sequel = translate_branch(t, bytes, &insn);
		t->follows_push = false;
		return sequel;
	}
	t->follows_push = insn.map == X86_MAP_ONE_BYTE && (insn.opcode & 0xf8) == OPCODE_PUSH;
	enum exit_kind kind;
	uint32_t detail;
	if (insn.length == TRACEPOINT_MARK_BYTES && tracepoint_find(t->pc, bytes, &kind, &detail))
		return exit_here(t, kind, detail);
	if (boot_parameters.is_repeatable && x86_is_escaped(&insn, OPCODE_CPUID))
		return exit_here(t, EXIT_CPUID, insn.length);
	if (boot_parameters.is_repeatable && x86_is_escaped(&insn, 0x01) &&
	    insn.modrm == MODRM_XGETBV)
		return exit_here(t, EXIT_XGETBV, insn.length);
	if (is_xbegin(&insn))
		return translate_xbegin(t, bytes, &insn);
	if (!t->is_step)
		check_if_risky(t, &insn);
	t->code_kind = CODE_OWN;
	if (!translate_plain(t, bytes, &insn))
		return exit_here(t, EXIT_REFUSED, REFUSE_GS);
	t->pc += insn.length;
	if (boot_parameters.logs_times &&
	    regions_has_bound(t->pc)) { // it runs on into another function
		t->code_kind = CODE_ADDED;
		return_log_register(t);
		log_time(t, LOG_TIMED_EXIT, t->pc - insn.length, (struct margins){ 0 });
	}
	return SEQUEL_NEXT;
}

static void translate_waypoint(struct translation *t)
{
	visit_dispatcher(t, EXIT_WAYPOINT);
	t->waypoint = t->pc;
	mark(t, t->pc, 0);
	emit_store_gs_u32(&t->code, offsetof(struct thread, passed_waypoint), false);
}

enum sequel translate_instruction(struct translation *t, const uint8_t *bytes, size_t size)
{
	if (boot_parameters.is_debugged ? !t->is_step && debug_breaks_at(t->pc)
					: boot_parameters.has_waypoints && waypoints_at(t->pc))
		translate_waypoint(t);
	enum sequel sequel = translate_bytes(t, bytes, size);
	t->code_kind = CODE_ADDED;
	t->waypoint = 0;
	return sequel;
}
