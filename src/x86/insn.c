// The table-driven instruction decoder. Opcode maps: Intel SDM volume 2, appendix A.
#include "x86/insn.h"

#include "base/bytes.h"
#include "base/macros.h"

// What follows each opcode, sixteen opcodes to a row:
//   . nothing        m ModRM            r ModRM that always names registers
//   b imm8           B ModRM, imm8      w imm16       e imm16, imm8
//   z imm16 or 32    Z ModRM, imm16/32  v imm16, 32 or 64
//   j rel8           J rel32            a address     t ModRM, and an immediate for TEST
//   D ModRM, imm32   q ModRM, and two imm8 for the SSE4a forms
//   p prefix         x invalid          ? unknown     (escapes are handled before the table)
//   f a far address
static const char one_byte_shapes[] = "mmmmbzxxmmmmbzx?"
				      "mmmmbzxxmmmmbzxx"
				      "mmmmbzpxmmmmbzpx"
				      "mmmmbzpxmmmmbzpx"
				      "pppppppppppppppp"
				      "................"
				      "xx?mppppzZbB...."
				      "jjjjjjjjjjjjjjjj"
				      "BZxBmmmmmmmmmmmm"
				      "..........x....."
				      "aaaa....bz......"
				      "bbbbbbbbvvvvvvvv"
				      "BBw.??BZe.w..bx."
				      "mmmmx?x.mmmmmmmm"
				      "jjjjbbbbJJxj...."
				      "p.pp..tt......mm";

static const char two_byte_shapes[] = "mmmmx.....x.xm.B"
				      "mmmmmmmmmmmmmmmm"
				      "rrrrxxxxmmmmmmmm"
				      "......x.?x?xxxxx"
				      "mmmmmmmmmmmmmmmm"
				      "mmmmmmmmmmmmmmmm"
				      "mmmmmmmmmmmmmmmm"
				      "BBBBmmm.qmxxmmmm"
				      "JJJJJJJJJJJJJJJJ"
				      "mmmmmmmmmmmmmmmm"
				      "...mBmmm...mBmmm"
				      "mmmmmmmmmmBmmmmm"
				      "mmBmBBBm........"
				      "mmmmmmmmmmmmmmmm"
				      "mmmmmmmmmmmmmmmm"
				      "mmmmmmmmmmmmmmmm";

/** Returns the shape of a one-byte opcode outside 64-bit mode. */
static char legacy_shape(uint8_t opcode)
{
	switch (opcode) {
	case 0x62: // bound, les and lds
	case 0xc4:
	case 0xc5:
		return 'm';
	case 0x82:
		return 'B';
	case 0x9a:
	case 0xea:
		return 'f';
	case 0xd4:
	case 0xd5:
		return 'b';
	default:
		return (char)(one_byte_shapes[opcode] == 'x' || (opcode & 0xf0) == X86_REX
				      ? '.'
				      : one_byte_shapes[opcode]);
	}
}

// Prefixes stop at X86_MAX_LENGTH, and this much more is read before the length is judged.
#define WINDOW_BYTES 32

struct reader {
	const uint8_t *bytes;
	unsigned at;
	enum x86_mode mode;
	bool repne;
};

static void read_prefixes(struct reader *reader, struct x86_insn *insn)
{
	for (; reader->at < X86_MAX_LENGTH; reader->at++) {
		uint8_t byte = reader->bytes[reader->at];
		if (one_byte_shapes[byte] != 'p' ||
		    (reader->mode != X86_MODE_64 && (byte & 0xf0) == X86_REX))
			break;
		// REX counts only directly before the opcode.
		insn->rex = (byte & 0xf0) == X86_REX ? byte : 0;
		if (insn->rex)
			continue;
		if (byte == X86_PREFIX_FS || byte == X86_PREFIX_GS)
			insn->segment = byte;
		insn->operand_size_16 |= byte == X86_PREFIX_OPERAND_SIZE;
		insn->address_size_32 |= byte == X86_PREFIX_ADDRESS_SIZE;
		insn->rep |= byte == X86_PREFIX_REP;
		reader->repne |= byte == 0xf2;
	}
	insn->prefix_length = (uint8_t)(reader->at - (insn->rex != 0));
}

/** Each has a ModRM byte. Those that keep their one-byte opcode keep its immediate too. */
static char promoted_shape(uint8_t opcode)
{
	if (opcode == 0x24 || opcode == 0x2c) // shld and shrd
		return 'B';
	char shape = one_byte_shapes[opcode];
	return (char)(shape == 'B' || shape == 'Z' || shape == 't' ? shape : 'm');
}

static char vector_shape(const struct x86_insn *insn, bool xop)
{
	if (xop)
		return insn->map >= 8 && insn->map <= 10 ? "BmD"[insn->map - 8] : 'x';
	switch (insn->map) {
	case X86_MAP_0F:
		if (insn->opcode == 0x77 && insn->encoding != X86_EVEX)
			return '.';
		return insn->opcode > 0x0f && two_byte_shapes[insn->opcode] == 'B' ? 'B' : 'm';
	case X86_MAP_0F38:
		return 'm';
	case X86_MAP_0F3A:
		return 'B';
	case X86_MAP_PROMOTED:
		return (char)(insn->encoding == X86_EVEX ? promoted_shape(insn->opcode) : '?');
	case 7: // urdmsr and uwrmsr
		return 'D';
	case 5: // AVX512-FP16
	case 6:
		return 'm';
	default:
		return insn->map ? '?' : 'x';
	}
}

/** Reads a VEX, XOP or EVEX prefix and its opcode, and returns the shape. */
static char read_vector_opcode(struct reader *reader, struct x86_insn *insn)
{
	const uint8_t *prefix = reader->bytes + reader->at;
	if (insn->rex)
		return 'x';
	if (prefix[0] == 0xc5) {
		insn->encoding = X86_VEX2;
		insn->map = X86_MAP_0F;
		insn->rex = ~prefix[1] >> 5 & X86_REX_R;
		insn->vvvv = ~prefix[1] >> 3 & 15;
		reader->at += 2;
	} else {
		bool evex = prefix[0] == 0x62;
		insn->encoding = evex ? X86_EVEX : X86_VEX3;
		insn->map = prefix[1] & (evex ? 7 : 31);
		insn->rex = (~prefix[1] >> 5 & 7) | (prefix[2] >> 4 & X86_REX_W);
		insn->vvvv = ~prefix[2] >> 3 & 15;
		insn->operand_size_16 |= insn->map == X86_MAP_PROMOTED && (prefix[2] & 3) == 1;
		reader->at += evex ? 4 : 3;
	}
	insn->opcode = reader->bytes[reader->at++];
	return vector_shape(insn, prefix[0] == 0x8f);
}

/** Reads APX's two-byte prefix and its opcode, and returns the shape. */
static char read_rex2_opcode(struct reader *reader, struct x86_insn *insn)
{
	const uint8_t *prefix = reader->bytes + reader->at;
	bool has_rex = insn->rex;
	insn->encoding = X86_REX2;
	insn->map = prefix[1] >> 7;
	insn->rex = prefix[1] & 15;
	insn->opcode = prefix[2];
	reader->at += 3;
	unsigned row = insn->opcode >> 4; // some, such as those of direct branches, take no REX2
	bool is_reserved = insn->map ? row == 3 || row == 8
				     : row == 4 || row == 7 || row == 14 ||
					       (row == 10 && insn->opcode != 0xa1);
	return (char)(has_rex || is_reserved
			      ? 'x'
			      : (insn->map ? two_byte_shapes : one_byte_shapes)[insn->opcode]);
}

static char read_opcode(struct reader *reader, struct x86_insn *insn)
{
	const uint8_t *bytes = reader->bytes + reader->at;
	bool is_64_bit = reader->mode == X86_MODE_64;
	if (((bytes[0] == 0xc4 || bytes[0] == 0xc5 || bytes[0] == 0x62) &&
	     (is_64_bit || bytes[1] >= 0xc0)) ||
	    (bytes[0] == 0x8f && (bytes[1] & 31) >= 8))
		return read_vector_opcode(reader, insn);
	if (bytes[0] == 0xd5 && is_64_bit)
		return read_rex2_opcode(reader, insn);

	if (bytes[0] != 0x0f) {
		insn->opcode = bytes[0];
		reader->at += 1;
		return (char)(is_64_bit ? one_byte_shapes[insn->opcode]
					: legacy_shape(insn->opcode));
	}
	if (bytes[1] != 0x38 && bytes[1] != 0x3a) {
		insn->map = X86_MAP_0F;
		insn->opcode = bytes[1];
		reader->at += 2;
		return two_byte_shapes[insn->opcode];
	}
	insn->map = bytes[1] == 0x38 ? X86_MAP_0F38 : X86_MAP_0F3A;
	insn->opcode = bytes[2];
	reader->at += 3;
	return bytes[1] == 0x38 ? 'm' : 'B';
}

static unsigned address_bytes(const struct reader *reader, const struct x86_insn *insn)
{
	static const uint8_t sizes[][2] = { { 8, 4 }, { 4, 2 }, { 2, 4 } };
	return sizes[reader->mode][insn->address_size_32];
}

static void read_modrm(struct reader *reader, struct x86_insn *insn, bool registers_only)
{
	insn->modrm_offset = (uint8_t)reader->at;
	insn->modrm = reader->bytes[reader->at++] | (registers_only ? 0xc0 : 0);
	unsigned mode = insn->modrm >> 6;
	unsigned base = insn->modrm & 7;
	if (mode == 3)
		return;
	if (address_bytes(reader, insn) == 2) {
		reader->at += mode == 0 && base == 6 ? 2 : mode;
		return;
	}
	if (base == 4) {
		insn->sib = reader->bytes[reader->at++];
		base = insn->sib & 7;
	} else if (mode == 0 && base == 5 && reader->mode == X86_MODE_64) {
		insn->rip_relative = true;
		insn->displacement = (int32_t)load_u32(reader->bytes + reader->at);
	}
	if (mode == 1)
		reader->at += 1;
	else if (mode == 2 || base == 5)
		reader->at += 4;
}

static unsigned immediate_size(const struct reader *reader, const struct x86_insn *insn, char shape)
{
	bool is_16_bit = insn->operand_size_16 != (reader->mode == X86_MODE_16);
	unsigned operand = is_16_bit && !(insn->rex & X86_REX_W) ? 2 : 4;
	switch (shape) {
	case 'b':
	case 'B':
	case 'j':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'J': // as Intel decodes it: the operand size prefix does not shorten a 64-bit branch
		return reader->mode == X86_MODE_64 ? 4 : operand;
	case 'f':
		return operand + 2;
	case 'D':
		return 4;
	case 'z':
	case 'Z':
		return operand;
	case 'v':
		return insn->rex & X86_REX_W ? 8 : operand;
	case 'a':
		return address_bytes(reader, insn);
	case 't':
		if ((insn->modrm >> 3 & 7) > 1)
			return 0;
		return insn->opcode & 1 ? operand : 1;
	case 'q':
		return insn->operand_size_16 || reader->repne ? 2 : 0;
	default:
		return 0;
	}
}

static enum x86_class classify_one_byte(const struct x86_insn *insn)
{
	static const uint8_t group_5[8] = {
		[2] = X86_CALL_INDIRECT, [3] = X86_FAR, [4] = X86_JUMP_INDIRECT, [5] = X86_FAR
	};
	switch (insn->opcode) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return X86_CONDITIONAL;
	case 0xe8:
		return X86_CALL;
	case 0xe9:
	case 0xeb:
		return X86_JUMP;
	case 0xc2:
	case 0xc3:
		return X86_RETURN;
	case 0xca ... 0xcd: // far returns, int3 and int; into branches as rarely as a fault
	case 0xcf:	    // iret
	case 0xf1:	    // int1
	case 0x9a:
	case 0xea:
		return X86_FAR;
	case 0xa1: // jmpabs, which PT treats as indirect
		return insn->encoding == X86_REX2 ? X86_JUMP_INDIRECT : X86_PLAIN;
	case 0xff:
		return group_5[insn->modrm >> 3 & 7];
	default:
		return X86_PLAIN;
	}
}

static enum x86_class classify_two_byte(const struct reader *reader, const struct x86_insn *insn)
{
	switch (insn->opcode) {
	case 0x80 ... 0x8f:
		return X86_CONDITIONAL;
	case 0x05: // syscall
	case 0x07: // sysret
	case 0x34: // sysenter
	case 0x35: // sysexit
		return X86_FAR;
	case 0x01:
		if (insn->modrm == 0xca) // erets and eretu, or else clac
			return insn->rep || reader->repne ? X86_FAR : X86_PLAIN;
		if (insn->modrm == 0xec) // uiret
			return insn->rep ? X86_FAR : X86_PLAIN;
		// vmcall, vmlaunch and vmresume
		return insn->modrm >= 0xc1 && insn->modrm <= 0xc3 ? X86_FAR : X86_PLAIN;
	default:
		return X86_PLAIN;
	}
}

static enum x86_status decode_window(enum x86_mode mode, const uint8_t *bytes,
				     struct x86_insn *insn)
{
	struct reader reader = { .bytes = bytes, .mode = mode };
	*insn = (struct x86_insn){ 0 };
	read_prefixes(&reader, insn);
	char shape = read_opcode(&reader, insn);
	insn->length = (uint8_t)reader.at;

	switch (shape) {
	case '?':
		return X86_UNKNOWN;
	case 'x':
	case 'p':
		return X86_INVALID;
	case 'm':
	case 'r':
	case 'B':
	case 'Z':
	case 't':
	case 'D':
	case 'q':
		read_modrm(&reader, insn, shape == 'r');
		break;
	case 'j':
		insn->displacement = (int32_t)sign_extend(bytes[reader.at], 8);
		break;
	case 'J':
		insn->displacement = (int32_t)sign_extend(load_u32(bytes + reader.at),
							  8 * immediate_size(&reader, insn, shape));
		break;
	default:
		break;
	}
	insn->immediate_size = (uint8_t)immediate_size(&reader, insn, shape);
	insn->length = (uint8_t)(reader.at + insn->immediate_size);

	bool may_branch = insn->encoding == X86_LEGACY || insn->encoding == X86_REX2;
	if (may_branch && insn->map == X86_MAP_ONE_BYTE)
		insn->class = (uint8_t)classify_one_byte(insn);
	else if (may_branch && insn->map == X86_MAP_0F)
		insn->class = (uint8_t)classify_two_byte(&reader, insn);
	return insn->length > X86_MAX_LENGTH ? X86_INVALID : X86_DECODED;
}

enum x86_status x86_decode_in(enum x86_mode mode, const uint8_t *bytes, size_t size,
			      struct x86_insn *insn)
{
	if (likely(size >= WINDOW_BYTES))
		return decode_window(mode, bytes, insn);

	uint8_t window[WINDOW_BYTES] = { 0 };
	for (size_t i = 0; i < size; i++)
		window[i] = bytes[i];
	enum x86_status status = decode_window(mode, window, insn);
	return insn->length > size && size < X86_MAX_LENGTH ? X86_TRUNCATED : status;
}
