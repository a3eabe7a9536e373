// Instructions that are copied with their operands mended: those that name the log's register, are
// relative to RIP, or go through GS.
#include "translation.h"

#define OPCODE_LOAD 0x8b
#define OPCODE_LEA 0x8d
#define PREFIX_REX2 0xd5
#define REX2_BOTH_BITS 0x11 // its upper half has the fifth bit of each register
#define EVEX_B4 8
#define EVEX_NOT_X4 4
#define PROGRAM_GS offsetof(struct thread, program_gs)

static bool has_register_in_opcode(const struct x86_insn *insn)
{
	unsigned row = insn->opcode & 0xf8;
	if (insn->map == X86_MAP_0F)
		return row == 0xc8;
	return row == 0x50 || row == 0x58 || row == 0x90 || row == 0xb0 || row == 0xb8;
}

static bool address_names(const struct x86_insn *insn, unsigned reg)
{
	return x86_modrm_base(insn) == reg || (x86_has_sib(insn) && x86_sib_index(insn) == reg);
}

/** Errs towards true: XMM11 counts too, and only costs a needless swap. */
static bool names_log_register(const struct x86_insn *insn)
{
	if (insn->vvvv == LOG_REGISTER && insn->map != X86_MAP_0F)
		return true;
	if (!(insn->rex & (X86_REX_R | X86_REX_X | X86_REX_B)))
		return false;
	if (insn->modrm_offset)
		return x86_modrm_reg(insn) == LOG_REGISTER || address_names(insn, LOG_REGISTER);
	return has_register_in_opcode(insn) && (insn->opcode & 7) == (LOG_REGISTER & 7);
}

static void borrow_with_state(struct translation *t, unsigned state)
{
	mark(t, t->pc, state);
	emit_store_gs(&t->code, THREAD_LOG, LOG_REGISTER);
	unspill(t, LOG_REGISTER);
	t->borrowed = true;
}

void borrow_log_register(struct translation *t)
{
	if (!t->borrowed)
		borrow_with_state(t, 0);
}

void return_log_register(struct translation *t)
{
	if (!t->borrowed)
		return;
	mark(t, t->pc, 0);
	spill(t, LOG_REGISTER);
	emit_load_gs(&t->code, LOG_REGISTER, THREAD_LOG);
	t->borrowed = false;
}

/** Copies the instruction up to its ModRM byte, without GS and with no extension of its address. */
static void copy_head(struct translation *t, const uint8_t *bytes, const struct x86_insn *insn)
{
	for (unsigned i = 0; i < insn->prefix_length; i++)
		if (bytes[i] != X86_PREFIX_GS)
			emit_u8(&t->code, bytes[i]);
	uint8_t *head = t->code;
	emit_bytes(&t->code, bytes + insn->prefix_length, insn->modrm_offset - insn->prefix_length);
	if (insn->encoding == X86_LEGACY && insn->rex)
		head[0] &= (uint8_t) ~(X86_REX_X | X86_REX_B);
	else if (insn->encoding == X86_REX2)
		head[1] &= (uint8_t) ~((X86_REX_X | X86_REX_B) * REX2_BOTH_BITS);
	else if (insn->encoding == X86_VEX3 || insn->encoding == X86_EVEX)
		head[1] |= (X86_REX_X | X86_REX_B) << 5; // stored inverted
	if (insn->encoding == X86_EVEX) {
		head[1] &= (uint8_t)~EVEX_B4;
		head[2] |= EVEX_NOT_X4;
	}
}

static void copy_immediate(struct translation *t, const uint8_t *bytes, const struct x86_insn *insn)
{
	emit_bytes(&t->code, bytes + insn->length - insn->immediate_size, insn->immediate_size);
}

/** Returns a register that @insn does not name and that is not among @taken. */
static unsigned pick_scratch(const struct x86_insn *insn, unsigned taken)
{
	// Of these, only RBX is ever implicit beside a memory operand (cmpxchg16b), and that
	// instruction names no register, so the choice never gets that far.
	static const uint8_t candidates[] = { RSI, RDI, RBP, RBX };
	unsigned reg = x86_modrm_reg(insn) & 7;
	taken |= 1u << reg | 1u << (insn->vvvv & 7) | (reg == RDI ? 1u << RBX : 0); // BH
	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++)
		if (!(taken & 1u << candidates[i]))
			return candidates[i];
	return RSP;
}

/** Copies the instruction with [@scratch] as its memory operand, then restores the @spilled. */
static void copy_through(struct translation *t, const uint8_t *bytes, const struct x86_insn *insn,
			 unsigned scratch, unsigned spilled)
{
	copy_head(t, bytes, insn);
	emit_based(&t->code, x86_modrm_reg(insn), scratch, 0);
	copy_immediate(t, bytes, insn);
	mark(t, t->pc + insn->length, spilled);
	for (unsigned reg = 0; reg < R8; reg++)
		if (spilled & MARK_SPILLED(reg))
			unspill(t, reg);
}

static bool is_wide_lea(const struct x86_insn *insn)
{
	return insn->encoding == X86_LEGACY && insn->map == X86_MAP_ONE_BYTE &&
	       insn->opcode == OPCODE_LEA && insn->rex & X86_REX_W && !insn->address_size_32;
}

static void copy_rip_relative(struct translation *t, const uint8_t *bytes,
			      const struct x86_insn *insn)
{
	uint64_t target = x86_target(insn, t->pc);
	int64_t distance = (int64_t)(target - (uint64_t)t->code - insn->length);
	if (fits_s32(distance)) {
		mark(t, t->pc, MARK_LINEAR);
		emit_bytes(&t->code, bytes, insn->length);
		store_u32(t->code - insn->immediate_size - 4, (uint32_t)distance);
		return;
	}

	mark(t, t->pc, 0);
	if (is_wide_lea(insn)) {
		load_address(t, x86_modrm_reg(insn), target);
	} else if (target <= INT32_MAX && insn->length < X86_MAX_LENGTH) {
		copy_head(t, bytes, insn);
		emit_absolute(&t->code, x86_modrm_reg(insn), (uint32_t)target);
		copy_immediate(t, bytes, insn);
	} else {
		unsigned scratch = pick_scratch(insn, 0);
		spill(t, scratch);
		mark(t, t->pc, MARK_SPILLED(scratch));
		load_address(t, scratch, target);
		copy_through(t, bytes, insn, scratch, MARK_SPILLED(scratch));
	}
}

/** Emits @opcode with @reg and the register or memory operand of @insn, which is not RIP's. */
static void emit_with_operand(struct translation *t, unsigned opcode, unsigned reg,
			      const uint8_t *bytes, const struct x86_insn *insn)
{
	if (insn->address_size_32)
		emit_u8(&t->code, X86_PREFIX_ADDRESS_SIZE);
	if (insn->encoding == X86_REX2) {
		emit_u8(&t->code, PREFIX_REX2);
		emit_u8(&t->code, X86_REX_W | (bytes[insn->prefix_length + 1] &
					       (X86_REX_X | X86_REX_B) * REX2_BOTH_BITS));
	} else {
		emit_u8(&t->code, X86_REX | X86_REX_W | (insn->rex & (X86_REX_X | X86_REX_B)));
	}
	emit_u8(&t->code, opcode);
	emit_u8(&t->code, (insn->modrm & 0xc7) | reg << 3);
	emit_bytes(&t->code, bytes + insn->modrm_offset + 1,
		   (size_t)insn->length - insn->immediate_size - insn->modrm_offset - 1);
}

/** Puts the address of an operand that goes through the program's GS in @reg, using @other too. */
static void load_gs_address(struct translation *t, unsigned reg, unsigned other,
			    const uint8_t *bytes, const struct x86_insn *insn)
{
	if (insn->rip_relative)
		load_address(t, reg, x86_target(insn, t->pc));
	else
		emit_with_operand(t, OPCODE_LEA, reg, bytes, insn);
	emit_load_gs(&t->code, other, PROGRAM_GS);
	emit_lea_sum(&t->code, reg, other, 0);
}

/** Tells whether the address can be computed by LEA and then given as one register. */
static bool has_plain_address(const struct x86_insn *insn)
{
	bool gather = insn->encoding != X86_LEGACY && insn->map == X86_MAP_0F38 &&
		      (insn->opcode & 0xfc) == 0x90;
	return x86_has_memory_operand(insn) && insn->encoding < X86_EVEX && !gather &&
	       !insn->address_size_32;
}

static bool copy_through_gs(struct translation *t, const uint8_t *bytes,
			    const struct x86_insn *insn)
{
	unsigned address = pick_scratch(insn, 1u << RBP);
	unsigned base = pick_scratch(insn, 1u << address);
	if (!has_plain_address(insn) || address == RSP || base == RSP)
		return false;
	if (names_log_register(insn))
		borrow_log_register(t);
	unsigned spilled = MARK_SPILLED(address) | MARK_SPILLED(base);
	mark(t, t->pc, 0);
	spill(t, address);
	spill(t, base);
	mark(t, t->pc, spilled);
	load_gs_address(t, address, base, bytes, insn);
	copy_through(t, bytes, insn, address, spilled);
	return true;
}

enum gs_effect {
	GS_UNTOUCHED,
	GS_READ_BASE,
	GS_WRITE_BASE,
	GS_WRITE_SELECTOR
};

static enum gs_effect gs_effect(const struct x86_insn *insn)
{
	unsigned extension = insn->modrm >> 3 & 7;
	if (insn->encoding != X86_LEGACY && insn->encoding != X86_REX2)
		return GS_UNTOUCHED;
	if (insn->map == X86_MAP_ONE_BYTE)
		return insn->opcode == 0x8e && extension == 5 ? GS_WRITE_SELECTOR : GS_UNTOUCHED;
	if (insn->map != X86_MAP_0F)
		return GS_UNTOUCHED;
	if (insn->opcode == 0xa9 || insn->opcode == 0xb5) // pop gs, lgs
		return GS_WRITE_SELECTOR;
	if (insn->opcode == 0xae && insn->rep && insn->modrm >= 0xc0 && (extension | 2) == 3)
		return extension == 1 ? GS_READ_BASE : GS_WRITE_BASE;
	return GS_UNTOUCHED;
}

/** Tells whether a GS prefix bears on @insn: not on LEA, on NOP, or where no memory is used. */
static bool goes_through_gs(const struct x86_insn *insn)
{
	if (insn->segment != X86_PREFIX_GS)
		return false;
	if (insn->map == X86_MAP_ONE_BYTE && !insn->modrm_offset)
		return (insn->opcode & 0xf0) == 0xa0 ||
		       insn->opcode == 0xd7; // moffs, strings, xlat
	return x86_has_memory_operand(insn) &&
	       !(insn->map == X86_MAP_ONE_BYTE && insn->opcode == OPCODE_LEA) &&
	       !(insn->map == X86_MAP_0F && insn->opcode == 0x1f);
}

bool translate_plain(struct translation *t, const uint8_t *bytes, const struct x86_insn *insn)
{
	enum gs_effect effect = gs_effect(insn);
	if (effect == GS_WRITE_SELECTOR ||
	    (effect != GS_UNTOUCHED && (!(insn->rex & X86_REX_W) || insn->encoding == X86_REX2)))
		return false;
	if (goes_through_gs(insn))
		return copy_through_gs(t, bytes, insn);

	if (names_log_register(insn))
		borrow_log_register(t);
	if (effect != GS_UNTOUCHED) {
		mark(t, t->pc, 0);
		if (effect == GS_READ_BASE)
			emit_load_gs(&t->code, x86_modrm_base(insn), PROGRAM_GS);
		else
			emit_store_gs(&t->code, PROGRAM_GS, x86_modrm_base(insn));
	} else if (insn->rip_relative) {
		copy_rip_relative(t, bytes, insn);
	} else if (unlikely(*bytes == DEAD_CODE)) {
		mark(t, t->pc, 0);
		emit_u8(&t->code, X86_PREFIX_OPERAND_SIZE);
		emit_u8(&t->code, DEAD_CODE);
	} else {
		mark(t, t->pc, MARK_LINEAR);
		emit_bytes(&t->code, bytes, insn->length);
	}
	return true;
}

void load_branch_operand(struct translation *t, const uint8_t *bytes, const struct x86_insn *insn)
{
	unsigned spilled = MARK_SPILLED(RAX) | MARK_SPILLED(RCX);
	if (insn->modrm_offset && address_names(insn, LOG_REGISTER))
		borrow_with_state(t, spilled);
	mark(t, t->pc, spilled);
	if (insn->encoding == X86_REX2) // so that a CPU without APX refuses the branch
		emit_rex2_nop(&t->code);
	if (x86_is_absolute_jump(insn)) {
		emit_move_constant(&t->code, RAX,
				   load_u64(bytes + insn->length - sizeof(uint64_t)));
	} else if (goes_through_gs(insn)) {
		load_gs_address(t, RAX, RCX, bytes, insn);
		emit_load(&t->code, RAX, RAX, 0);
	} else {
		uint64_t operand = x86_target(insn, t->pc);
		bool is_far = insn->rip_relative && !rip_reaches(t->code, operand);
		if (is_far)
			load_address(t, RAX, operand);
		if (insn->segment == X86_PREFIX_FS)
			emit_u8(&t->code, X86_PREFIX_FS);
		if (is_far)
			emit_load(&t->code, RAX, RAX, 0);
		else if (insn->rip_relative)
			emit_load_rip(&t->code, RAX, operand);
		else
			emit_with_operand(t, OPCODE_LOAD, RAX, bytes, insn);
	}

	if (t->borrowed) {
		// The program's value has not changed, so it need not be stored again.
		emit_load_gs(&t->code, LOG_REGISTER, THREAD_LOG);
		t->borrowed = false;
		mark(t, t->pc, spilled);
	}
}
