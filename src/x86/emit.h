// Named helpers that write x86-64 machine code. Freestanding. Each advances *@code; the caller
// provides the room. None of the emitted instructions changes the flags unless its name says so.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/bytes.h"
#include "x86/insn.h"

enum x86_register {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R8,
	R9,
	R10,
	R11,
	R12,
	R13,
	R14,
	R15,
	X86_REGISTERS,
};

enum x86_condition {
	X86_BELOW = 2,
	X86_EQUAL = 4,
	X86_NOT_EQUAL = 5,
	X86_BELOW_OR_EQUAL = 6,
	X86_ABOVE = 7,
	X86_SIGN = 8,
	X86_ALWAYS = 16,
	X86_AS_CALL, // always, and with a return address
};

static inline bool fits_s32(int64_t value)
{
	return value == (int32_t)value;
}

static inline void emit_u8(uint8_t **code, unsigned value)
{
	*(*code)++ = (uint8_t)value;
}

static inline void emit_u32(uint8_t **code, uint32_t value)
{
	store_u32(*code, value);
	*code += 4;
}

static inline void emit_u64(uint8_t **code, uint64_t value)
{
	store_u64(*code, value);
	*code += 8;
}

static inline void emit_bytes(uint8_t **code, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		(*code)[i] = bytes[i];
	*code += size;
}

static inline void emit_rex(uint8_t **code, bool wide, unsigned reg, unsigned base)
{
	unsigned bits = (wide ? X86_REX_W : 0) | (reg >> 3 ? X86_REX_R : 0) | base >> 3;
	if (bits)
		emit_u8(code, X86_REX | bits);
}

/** Emits the ModRM, SIB and displacement of [@base + @offset]. */
static inline void emit_based(uint8_t **code, unsigned reg, unsigned base, int32_t offset)
{
	unsigned mode = offset == (int8_t)offset ? 1 : 2;
	if (offset == 0 && (base & 7) != RBP)
		mode = 0;
	emit_u8(code, mode << 6 | (reg & 7) << 3 | (base & 7));
	if ((base & 7) == RSP)
		emit_u8(code, 0x24);
	if (mode == 1)
		emit_u8(code, (unsigned)offset);
	else if (mode == 2)
		emit_u32(code, (uint32_t)offset);
}

/** Emits the ModRM, SIB and displacement of [@address]. */
static inline void emit_absolute(uint8_t **code, unsigned reg, uint32_t address)
{
	emit_u8(code, (reg & 7) << 3 | 4);
	emit_u8(code, 0x25);
	emit_u32(code, address);
}

static inline void emit_on_memory(uint8_t **code, unsigned opcode, bool wide, unsigned reg,
				  unsigned base, int32_t offset)
{
	emit_rex(code, wide, reg, base);
	emit_u8(code, opcode);
	emit_based(code, reg, base, offset);
}

static inline void emit_on_gs(uint8_t **code, unsigned opcode, bool wide, unsigned reg,
			      size_t offset)
{
	emit_u8(code, X86_PREFIX_GS);
	emit_rex(code, wide, reg, 0);
	emit_u8(code, opcode);
	emit_absolute(code, reg, (uint32_t)offset);
}

static inline void emit_on_registers(uint8_t **code, unsigned opcode, bool wide, unsigned reg,
				     unsigned other)
{
	emit_rex(code, wide, reg, other);
	emit_u8(code, opcode);
	emit_u8(code, 0xc0 | (reg & 7) << 3 | (other & 7));
}

static inline void emit_move(uint8_t **code, unsigned to, unsigned from)
{
	emit_on_registers(code, 0x8b, true, to, from);
}

/** @target must be within reach: see rip_reaches(). */
static inline void emit_on_rip(uint8_t **code, unsigned opcode, bool wide, unsigned reg,
			       uint64_t target)
{
	emit_rex(code, wide, reg, 0);
	emit_u8(code, opcode);
	emit_u8(code, (reg & 7) << 3 | RBP);
	emit_u32(code, (uint32_t)(target - (uintptr_t)*code - 4));
}

/** Tells whether any instruction at @code can name @target relative to itself. */
static inline bool rip_reaches(const uint8_t *code, uint64_t target)
{
	int64_t distance = (int64_t)(target - (uintptr_t)code);
	return fits_s32(distance) && fits_s32(distance - X86_MAX_LENGTH);
}

static inline void emit_lea_rip(uint8_t **code, unsigned reg, uint64_t target)
{
	emit_on_rip(code, 0x8d, true, reg, target);
}

static inline void emit_load_rip(uint8_t **code, unsigned reg, uint64_t target)
{
	emit_on_rip(code, 0x8b, true, reg, target);
}

static inline void emit_not(uint8_t **code, unsigned reg)
{
	emit_on_registers(code, 0xf7, true, 2, reg);
}

/** Reverses the low four bytes of @reg, which must be among the first eight. */
static inline void emit_swap_low_half(uint8_t **code, unsigned reg)
{
	emit_u8(code, 0x0f);
	emit_u8(code, 0xc8 | reg);
}

/** Shifts @reg, which must be among the first four, right by 56 bits, and leaves the flags alone.
 */
static inline void emit_take_top_byte(uint8_t **code, unsigned reg)
{
	const uint8_t zero_extend[] = { 0x0f, 0xb6, (uint8_t)(0xc0 | reg << 3 | reg) };
	emit_rex(code, true, 0, reg);
	emit_swap_low_half(code, reg);
	emit_bytes(code, zero_extend, sizeof(zero_extend));
}

/** Needs BMI2. @reg must be among the first eight. */
static inline void emit_rotate_right(uint8_t **code, unsigned reg, unsigned bits)
{
	static const uint8_t rorx[] = { 0xc4, 0xe3, 0xfb, 0xf0 };
	emit_bytes(code, rorx, sizeof(rorx));
	emit_u8(code, 0xc0 | reg << 3 | reg);
	emit_u8(code, bits);
}

/** @reg must be among the first four. */
static inline void emit_clear_low_byte(uint8_t **code, unsigned reg)
{
	emit_u8(code, 0xb0 | reg);
	emit_u8(code, 0);
}

static inline void emit_load(uint8_t **code, unsigned reg, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0x8b, true, reg, base, offset);
}

static inline void emit_store(uint8_t **code, unsigned base, int32_t offset, unsigned reg)
{
	emit_on_memory(code, 0x89, true, reg, base, offset);
}

static inline void emit_store_low_half(uint8_t **code, unsigned base, int32_t offset, unsigned reg)
{
	emit_on_memory(code, 0x89, false, reg, base, offset);
}

/** Stores @value, sign-extended to 64 bits. */
static inline void emit_store_s32(uint8_t **code, unsigned base, int32_t offset, int32_t value)
{
	emit_on_memory(code, 0xc7, true, 0, base, offset);
	emit_u32(code, (uint32_t)value);
}

static inline void emit_store_u32(uint8_t **code, unsigned base, int32_t offset, uint32_t value)
{
	emit_on_memory(code, 0xc7, false, 0, base, offset);
	emit_u32(code, value);
}

static inline void emit_store_u8(uint8_t **code, unsigned base, int32_t offset, uint8_t value)
{
	emit_on_memory(code, 0xc6, false, 0, base, offset);
	emit_u8(code, value);
}

/** Stores 1 or 0 in the byte at [@base], as @condition holds or not. */
static inline void emit_store_condition(uint8_t **code, unsigned base, unsigned condition)
{
	emit_rex(code, false, 0, base);
	emit_u8(code, 0x0f);
	emit_u8(code, 0x90 | condition);
	emit_based(code, 0, base, 0);
}

static inline void emit_lea(uint8_t **code, unsigned reg, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0x8d, true, reg, base, offset);
}

/** Puts @base + @reg + @offset in @reg. Both must be among the first eight, and @reg not RSP. */
static inline void emit_lea_sum(uint8_t **code, unsigned reg, unsigned base, int32_t offset)
{
	bool is_short = offset == (int8_t)offset;
	emit_rex(code, true, 0, 0);
	emit_u8(code, 0x8d);
	emit_u8(code, (is_short ? 0x44 : 0x84) | reg << 3);
	emit_u8(code, reg << 3 | base);
	if (is_short)
		emit_u8(code, (unsigned)offset);
	else
		emit_u32(code, (uint32_t)offset);
}

static inline void emit_move_constant(uint8_t **code, unsigned reg, uint64_t value)
{
	emit_rex(code, value > UINT32_MAX, 0, reg);
	emit_u8(code, 0xb8 | (reg & 7));
	if (value > UINT32_MAX)
		emit_u64(code, value);
	else
		emit_u32(code, (uint32_t)value);
}

/** Leaves the rest of @reg alone. */
static inline void emit_move_16(uint8_t **code, unsigned reg, unsigned source)
{
	emit_u8(code, X86_PREFIX_OPERAND_SIZE);
	emit_on_registers(code, 0x8b, false, reg, source);
}

static inline void emit_load_gs(uint8_t **code, unsigned reg, size_t offset)
{
	emit_on_gs(code, 0x8b, true, reg, offset);
}

static inline void emit_store_gs(uint8_t **code, size_t offset, unsigned reg)
{
	emit_on_gs(code, 0x89, true, reg, offset);
}

static inline void emit_store_gs_16(uint8_t **code, size_t offset, unsigned reg)
{
	emit_u8(code, X86_PREFIX_OPERAND_SIZE);
	emit_on_gs(code, 0x89, false, reg, offset);
}

static inline void emit_store_gs_u32(uint8_t **code, size_t offset, uint32_t value)
{
	emit_on_gs(code, 0xc7, false, 0, offset);
	emit_u32(code, value);
}

static inline void emit_push(uint8_t **code, unsigned reg)
{
	emit_rex(code, false, 0, reg);
	emit_u8(code, 0x50 | (reg & 7));
}

static inline void emit_push_memory(uint8_t **code, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0xff, false, 6, base, offset);
}

static inline void emit_push_s32(uint8_t **code, int32_t value)
{
	emit_u8(code, 0x68);
	emit_u32(code, (uint32_t)value);
}

/** Sets the flags by comparing the 32 bits at gs:[@offset] with @value. */
static inline void emit_compare_gs_u32(uint8_t **code, size_t offset, uint32_t value)
{
	emit_on_gs(code, 0x81, false, 7, offset);
	emit_u32(code, value);
}

/** Sets the flags by comparing the 32 bits at [@base + @offset] with @value. */
static inline void emit_compare_u32(uint8_t **code, unsigned base, int32_t offset, uint32_t value)
{
	emit_on_memory(code, 0x81, false, 7, base, offset);
	emit_u32(code, value);
}

/** Sets the flags by comparing the byte at [@base + @offset] with @value. */
static inline void emit_compare_u8(uint8_t **code, unsigned base, int32_t offset, uint8_t value)
{
	emit_on_memory(code, 0x80, false, 7, base, offset);
	emit_u8(code, value);
}

/** Copies the arithmetic flags to AH, and the overflow flag to AL. */
static inline void emit_flags_to_ax(uint8_t **code)
{
	static const uint8_t lahf_seto[] = { 0x9f, 0x0f, 0x90, 0xc0 };
	emit_bytes(code, lahf_seto, sizeof(lahf_seto));
}

/** Undoes emit_flags_to_ax(), leaving AX as it is: comparing 1 with -127 overflows, 0 does not. */
static inline void emit_flags_from_ax(uint8_t **code)
{
	static const uint8_t cmp_sahf[] = { 0x3c, 0x81, 0x9e };
	emit_bytes(code, cmp_sahf, sizeof(cmp_sahf));
}

/** Puts the time stamp counter in EDX and EAX. */
static inline void emit_read_tsc(uint8_t **code)
{
	emit_u8(code, 0x0f);
	emit_u8(code, 0x31);
}

static inline void emit_invalid(uint8_t **code)
{
	emit_u8(code, 0x0f);
	emit_u8(code, 0x0b);
}

/** Emits a jump on @condition with a 32-bit displacement, and returns where that stands. */
static inline uint8_t *emit_branch(uint8_t **code, unsigned condition)
{
	if (condition >= X86_ALWAYS) {
		emit_u8(code, condition == X86_AS_CALL ? 0xe8 : 0xe9);
	} else {
		emit_u8(code, 0x0f);
		emit_u8(code, 0x80 | condition);
	}
	emit_u32(code, 0);
	return *code - 4;
}

/**
 * As emit_branch(), for a branch that will be redirected while other threads run it. Idle segment
 * prefixes keep the displacement within one 16-byte fetch unit, so that it changes atomically.
 */
static inline uint8_t *emit_patchable_branch(uint8_t **code, unsigned condition)
{
	while (((uintptr_t)*code + (condition >= X86_ALWAYS ? 1 : 2)) % 16 > 12)
		emit_u8(code, 0x2e);
	return emit_branch(code, condition);
}

static inline bool branch_reaches(const uint8_t *displacement, const void *target)
{
	return fits_s32((int64_t)((uintptr_t)target - (uintptr_t)displacement - 4));
}

static inline void patch_branch(uint8_t *displacement, const void *target)
{
	store_u32(displacement, (uint32_t)((uintptr_t)target - (uintptr_t)displacement - 4));
}

/** Emits a jump that leads to @target wherever the code is put. */
static inline void emit_jump_absolute(uint8_t **code, uint64_t target)
{
	emit_u8(code, 0xff);
	emit_u8(code, 0x25);
	emit_u32(code, 0);
	emit_u64(code, target);
}

/** Emits a jump to any address. */
static inline void emit_jump(uint8_t **code, const void *target)
{
	if (branch_reaches(*code + 1, target))
		patch_branch(emit_branch(code, X86_ALWAYS), target);
	else
		emit_jump_absolute(code, (uintptr_t)target);
}

static inline void emit_return(uint8_t **code)
{
	emit_u8(code, 0xc3);
}

/** Jumps to the address that is stored at @place. */
static inline void emit_jump_rip(uint8_t **code, const void *place)
{
	emit_on_rip(code, 0xff, false, 4, (uintptr_t)place);
}

static inline void emit_jump_gs(uint8_t **code, size_t offset)
{
	emit_on_gs(code, 0xff, false, 4, offset);
}

/** Jumps to the address in @reg, one of the first eight. */
static inline void emit_jump_register(uint8_t **code, unsigned reg)
{
	emit_u8(code, 0xff);
	emit_u8(code, 0xe0 | reg);
}

/** Jumps to the address that is stored at 8 * @index. */
static inline void emit_jump_by_word(uint8_t **code, unsigned index)
{
	emit_u8(code, 0xff);
	emit_u8(code, 0x24);
	emit_u8(code, 0xc5 | index << 3);
	emit_u32(code, 0);
}

static inline void emit_rex2_nop(uint8_t **code)
{
	static const uint8_t nop[] = { 0xd5, 0x00, 0x90 };
	emit_bytes(code, nop, sizeof(nop));
}

/** Emits a transaction that aborts at once. That changes RAX. */
static inline void emit_empty_transaction(uint8_t **code)
{
	static const uint8_t xbegin_xabort[] = { 0xc7, 0xf8, 3, 0, 0, 0, 0xc6, 0xf8, 0 };
	emit_bytes(code, xbegin_xabort, sizeof(xbegin_xabort));
}

#define X86_SYSCALL 0x050f // both bytes

static inline void emit_syscall(uint8_t **code)
{
	emit_u8(code, X86_SYSCALL & 0xff);
	emit_u8(code, X86_SYSCALL >> 8);
}

#define X86_JRCXZ 0xe3
#define X86_SHORT_JUMP 0xeb
#define X86_SHORT_JUMP_IF 0x70 // plus a condition

/** Emits the short branch @opcode, for land_short_branch() to complete. */
static inline uint8_t *emit_short_branch(uint8_t **code, unsigned opcode)
{
	emit_u8(code, opcode);
	emit_u8(code, 0);
	return *code - 1;
}

static inline void land_short_branch(uint8_t *displacement, const uint8_t *target)
{
	*displacement = (uint8_t)(target - displacement - 1);
}
