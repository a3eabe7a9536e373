// The length, operand layout and branch class of an instruction. Freestanding: the
// recorder's runtime and the trace decoder share it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define X86_MAX_LENGTH 15
#define M5OP_BYTES 4 // of gem5's pseudo-instructions, which a simulated flow steps over

enum x86_mode {
	X86_MODE_64,
	X86_MODE_32,
	X86_MODE_16,
};

enum x86_class {
	X86_PLAIN,
	X86_CONDITIONAL, // jcc, loop and jrcxz
	X86_JUMP,
	X86_CALL,
	X86_JUMP_INDIRECT,
	X86_CALL_INDIRECT,
	X86_RETURN,
	X86_FAR, // system calls, software interrupts, far transfers and VM entries
};

enum x86_encoding {
	X86_LEGACY,
	X86_VEX2,
	X86_VEX3, // XOP too, which has the same layout
	X86_EVEX,
	X86_REX2, // here and in EVEX, the fifth bits of register numbers are not kept
};

enum x86_map {
	X86_MAP_ONE_BYTE,
	X86_MAP_0F,
	X86_MAP_0F38,
	X86_MAP_0F3A,
	X86_MAP_PROMOTED, // APX's forms of older instructions
};

enum x86_rex {
	X86_REX_B = 1,
	X86_REX_X = 2,
	X86_REX_R = 4,
	X86_REX_W = 8,
	X86_REX = 0x40,
};

enum x86_prefix {
	X86_PREFIX_FS = 0x64,
	X86_PREFIX_GS = 0x65,
	X86_PREFIX_OPERAND_SIZE = 0x66,
	X86_PREFIX_ADDRESS_SIZE = 0x67,
	X86_PREFIX_REP = 0xf3,
};

enum x86_status {
	X86_DECODED,
	X86_TRUNCATED, // more bytes are needed
	X86_INVALID,   // every CPU refuses it
	X86_UNKNOWN,   // an encoding newer than this decoder
};

struct x86_insn {
	uint8_t length;
	uint8_t class;	  // enum x86_class
	uint8_t encoding; // enum x86_encoding
	uint8_t map;	  // enum x86_map, or the number of a higher one
	uint8_t opcode;
	uint8_t rex;	       // enum x86_rex bits, also where VEX or EVEX holds them
	uint8_t vvvv;	       // the extra register of VEX and EVEX
	uint8_t segment;       // X86_PREFIX_FS, X86_PREFIX_GS or 0
	uint8_t prefix_length; // bytes before the REX, VEX or EVEX prefix, or else the opcode
	uint8_t modrm_offset;  // 0 if there is no ModRM byte
	uint8_t modrm;
	uint8_t sib;
	uint8_t immediate_size;
	bool operand_size_16; // it has the prefix, which in 16-bit code means the opposite
	bool address_size_32; // likewise, and in 32-bit code it means 16 bits
	bool rep;
	bool rip_relative;
	int32_t displacement; // of a direct branch or a RIP-relative operand, from the end
};

/** Decodes the instruction at @bytes, of which @size may be read. */
enum x86_status x86_decode_in(enum x86_mode mode, const uint8_t *bytes, size_t size,
			      struct x86_insn *insn);

/** As x86_decode_in() for 64-bit code. */
static inline enum x86_status x86_decode(const uint8_t *bytes, size_t size, struct x86_insn *insn)
{
	return x86_decode_in(X86_MODE_64, bytes, size, insn);
}

/** Returns where the direct branch or RIP-relative operand of the instruction at @vaddr leads. */
static inline uint64_t x86_target(const struct x86_insn *insn, uint64_t vaddr)
{
	return vaddr + insn->length + (uint64_t)(int64_t)insn->displacement;
}

/** A call to the next instruction only reads the program counter; PT keeps no return for it. */
static inline bool x86_is_call_to_next(const struct x86_insn *insn)
{
	return insn->class == X86_CALL && insn->displacement == 0;
}

static inline bool x86_is_escaped(const struct x86_insn *insn, uint8_t opcode)
{
	return insn->encoding == X86_LEGACY && insn->map == X86_MAP_0F && insn->opcode == opcode;
}

/** APX's jump to an address that follows it. */
static inline bool x86_is_absolute_jump(const struct x86_insn *insn)
{
	return insn->class == X86_JUMP_INDIRECT && !insn->modrm_offset;
}

static inline bool x86_writes_cr3(const struct x86_insn *insn)
{
	return x86_is_escaped(insn, 0x22) && (insn->modrm >> 3 & 7) == 3 &&
	       !(insn->rex & X86_REX_R);
}

/** Tells whether it is vmlaunch or vmresume. */
static inline bool x86_enters_guest(const struct x86_insn *insn)
{
	return x86_is_escaped(insn, 0x01) && (insn->modrm == 0xc2 || insn->modrm == 0xc3);
}

static inline bool x86_has_memory_operand(const struct x86_insn *insn)
{
	return insn->modrm_offset && insn->modrm < 0xc0;
}

static inline bool x86_has_sib(const struct x86_insn *insn)
{
	return x86_has_memory_operand(insn) && (insn->modrm & 7) == 4;
}

/** Returns the register, or the opcode extension, in the ModRM byte's middle field. */
static inline unsigned x86_modrm_reg(const struct x86_insn *insn)
{
	return (insn->modrm >> 3 & 7) | (insn->rex & X86_REX_R ? 8 : 0);
}

/** Returns the register operand of the ModRM byte, or the base register of its memory operand. */
static inline unsigned x86_modrm_base(const struct x86_insn *insn)
{
	return ((x86_has_sib(insn) ? insn->sib : insn->modrm) & 7) |
	       (insn->rex & X86_REX_B ? 8 : 0);
}

static inline unsigned x86_sib_index(const struct x86_insn *insn)
{
	return (insn->sib >> 3 & 7) | (insn->rex & X86_REX_X ? 8 : 0);
}
