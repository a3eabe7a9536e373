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

// Prefixes stop at X86_MAX_LENGTH, and this much more is read before the length is judged.
#define WINDOW_BYTES 32

struct reader {
	const uint8_t *bytes;
	unsigned at;
	bool repne;
};

static void read_prefixes(struct reader *reader, struct x86_insn *insn)
{
	for (; reader->at < X86_MAX_LENGTH; reader->at++) {
		uint8_t byte = reader->bytes[reader->at];
		if (one_byte_shapes[byte] != 'p')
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
		reader->at += evex ? 4 : 3;
	}
	insn->opcode = reader->bytes[reader->at++];
	return vector_shape(insn, prefix[0] == 0x8f);
}

static char read_opcode(struct reader *reader, struct x86_insn *insn)
{
	const uint8_t *bytes = reader->bytes + reader->at;
	if (bytes[0] == 0xc4 || bytes[0] == 0xc5 || bytes[0] == 0x62 ||
	    (bytes[0] == 0x8f && (bytes[1] & 31) >= 8))
		return read_vector_opcode(reader, insn);

	if (bytes[0] != 0x0f) {
		insn->opcode = bytes[0];
		reader->at += 1;
		return one_byte_shapes[insn->opcode];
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

static void read_modrm(struct reader *reader, struct x86_insn *insn, bool registers_only)
{
	insn->modrm_offset = (uint8_t)reader->at;
	insn->modrm = reader->bytes[reader->at++] | (registers_only ? 0xc0 : 0);
	unsigned mode = insn->modrm >> 6;
	unsigned base = insn->modrm & 7;
	if (mode == 3)
		return;
	if (base == 4) {
		insn->sib = reader->bytes[reader->at++];
		base = insn->sib & 7;
	} else if (mode == 0 && base == 5) {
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
	unsigned operand = insn->operand_size_16 && !(insn->rex & X86_REX_W) ? 2 : 4;
	switch (shape) {
	case 'b':
	case 'B':
	case 'j':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'J': // as Intel decodes it: the operand size prefix does not shorten a branch
	case 'D':
		return 4;
	case 'z':
	case 'Z':
		return operand;
	case 'v':
		return insn->rex & X86_REX_W ? 8 : operand;
	case 'a':
		return insn->address_size_32 ? 4 : 8;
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
	case 0xca ... 0xcf: // far returns, int3, int and iret
	case 0xf1:	    // int1
		return X86_FAR;
	case 0xff:
		return group_5[insn->modrm >> 3 & 7];
	default:
		return X86_PLAIN;
	}
}

static enum x86_class classify_two_byte(const struct x86_insn *insn)
{
	switch (insn->opcode) {
	case 0x80 ... 0x8f:
		return X86_CONDITIONAL;
	case 0x05: // syscall
	case 0x07: // sysret
	case 0x34: // sysenter
	case 0x35: // sysexit
		return X86_FAR;
	case 0x01: // vmcall, vmlaunch and vmresume
		return insn->modrm >= 0xc1 && insn->modrm <= 0xc3 ? X86_FAR : X86_PLAIN;
	default:
		return X86_PLAIN;
	}
}

static enum x86_status decode_window(const uint8_t *bytes, struct x86_insn *insn)
{
	struct reader reader = { .bytes = bytes };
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
		insn->displacement = (int32_t)load_u32(bytes + reader.at);
		break;
	default:
		break;
	}
	insn->immediate_size = (uint8_t)immediate_size(&reader, insn, shape);
	insn->length = (uint8_t)(reader.at + insn->immediate_size);

	if (insn->encoding == X86_LEGACY && insn->map == X86_MAP_ONE_BYTE)
		insn->class = (uint8_t)classify_one_byte(insn);
	else if (insn->encoding == X86_LEGACY && insn->map == X86_MAP_0F)
		insn->class = (uint8_t)classify_two_byte(insn);
	return insn->length > X86_MAX_LENGTH ? X86_INVALID : X86_DECODED;
}

enum x86_status x86_decode(const uint8_t *bytes, size_t size, struct x86_insn *insn)
{
	if (likely(size >= WINDOW_BYTES))
		return decode_window(bytes, insn);

	uint8_t window[WINDOW_BYTES] = { 0 };
	for (size_t i = 0; i < size; i++)
		window[i] = bytes[i];
	enum x86_status status = decode_window(window, insn);
	return insn->length > size && size < X86_MAX_LENGTH ? X86_TRUNCATED : status;
}
