// More of emit.h, for code that owns its flags and its stack: these may change both.
#pragma once

#include "x86/emit.h"

static inline void emit_move_if(uint8_t **code, enum x86_condition condition, unsigned to,
				unsigned from)
{
	emit_rex(code, true, to, from);
	emit_u8(code, 0x0f);
	emit_u8(code, 0x40 | condition);
	emit_u8(code, 0xc0 | (to & 7) << 3 | (from & 7));
}

static inline void emit_clear(uint8_t **code, unsigned reg)
{
	emit_on_registers(code, 0x33, false, reg, reg);
}

static inline void emit_subtract(uint8_t **code, unsigned from, unsigned amount)
{
	emit_on_registers(code, 0x2b, true, from, amount);
}

static inline void emit_add_memory(uint8_t **code, unsigned reg, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0x03, true, reg, base, offset);
}

static inline void emit_load_low_half(uint8_t **code, unsigned reg, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0x8b, false, reg, base, offset);
}

static inline void emit_add(uint8_t **code, unsigned to, unsigned from)
{
	emit_on_registers(code, 0x03, true, to, from);
}

static inline void emit_add_constant(uint8_t **code, unsigned reg, int32_t value)
{
	emit_on_registers(code, value == (int8_t)value ? 0x83 : 0x81, true, 0, reg);
	if (value == (int8_t)value)
		emit_u8(code, (unsigned)value);
	else
		emit_u32(code, (uint32_t)value);
}

static inline void emit_subtract_memory(uint8_t **code, unsigned reg, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0x2b, true, reg, base, offset);
}

static inline void emit_add_to_memory(uint8_t **code, unsigned base, int32_t offset, unsigned reg)
{
	emit_on_memory(code, 0x01, true, reg, base, offset);
}

static inline void emit_multiply(uint8_t **code, unsigned reg, int8_t factor)
{
	emit_on_registers(code, 0x6b, true, reg, reg);
	emit_u8(code, (uint8_t)factor);
}

/** This clears the high half. */
static inline void emit_multiply_low_half(uint8_t **code, unsigned reg, uint32_t factor)
{
	emit_on_registers(code, 0x69, false, reg, reg);
	emit_u32(code, factor);
}

/** Loads the 32 bits at [@base + 4 * @index]. All are among the first four registers. */
static inline void emit_load_indexed_low_half(uint8_t **code, unsigned reg, unsigned base,
					      unsigned index)
{
	emit_u8(code, 0x8b);
	emit_u8(code, reg << 3 | 4);
	emit_u8(code, 0x80 | index << 3 | base);
}

/** This clears the high half. */
static inline void emit_and_low_half(uint8_t **code, unsigned reg, uint32_t mask)
{
	emit_on_registers(code, 0x81, false, 4, reg);
	emit_u32(code, mask);
}

static inline void emit_shift_right(uint8_t **code, unsigned reg, unsigned bits)
{
	emit_on_registers(code, 0xc1, true, 5, reg);
	emit_u8(code, bits);
}

static inline void emit_compare(uint8_t **code, unsigned reg, unsigned other)
{
	emit_on_registers(code, 0x3b, true, reg, other);
}

static inline void emit_compare_memory(uint8_t **code, unsigned reg, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0x3b, true, reg, base, offset);
}

static inline void emit_test_low_half(uint8_t **code, unsigned reg)
{
	emit_on_registers(code, 0x85, false, reg, reg);
}

static inline void emit_load_u8(uint8_t **code, unsigned reg, unsigned base, int32_t offset)
{
	emit_rex(code, false, reg, base);
	emit_u8(code, 0x0f);
	emit_u8(code, 0xb6);
	emit_based(code, reg, base, offset);
}

/** Takes one off the 32 bits at [@base + @offset]. */
static inline void emit_count_down(uint8_t **code, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0xff, false, 1, base, offset);
}

/** Adds one to the 64 bits at [@base + @offset]. */
static inline void emit_count(uint8_t **code, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0xff, true, 0, base, offset);
}

/** Likewise, at [@base + 8 * @index + @offset]; the index is one of the first eight registers. */
static inline void emit_count_indexed(uint8_t **code, unsigned base, unsigned index, int32_t offset)
{
	emit_rex(code, true, 0, base);
	emit_u8(code, 0xff);
	emit_u8(code, 0x84);
	emit_u8(code, 0xc0 | index << 3 | (base & 7));
	emit_u32(code, (uint32_t)offset);
}

static inline void emit_pop(uint8_t **code, unsigned reg)
{
	emit_rex(code, false, 0, reg);
	emit_u8(code, 0x58 | (reg & 7));
}

static inline void emit_call_register(uint8_t **code, unsigned reg)
{
	emit_on_registers(code, 0xff, false, 2, reg);
}

static inline void emit_call_memory(uint8_t **code, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0xff, false, 2, base, offset);
}

static inline void emit_jump_memory(uint8_t **code, unsigned base, int32_t offset)
{
	emit_on_memory(code, 0xff, false, 4, base, offset);
}
