// The instruction decoder, held to Zydis.
#include "testing.h"

#include <Zydis/Zydis.h>
#include <link.h>

#include "base/bytes.h"
#include "image/image.h"
#include "x86/insn.h"

static ZydisDecoder zydis;
static enum x86_mode mode;

static enum x86_class class_of(const ZydisDecodedInstruction *insn)
{
	bool direct = insn->raw.imm[0].is_relative;
	bool far = insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return far ? X86_FAR : direct ? X86_JUMP : X86_JUMP_INDIRECT;
	case ZYDIS_MNEMONIC_CALL:
		return far ? X86_FAR : direct ? X86_CALL : X86_CALL_INDIRECT;
	case ZYDIS_MNEMONIC_RET:
		return far ? X86_FAR : X86_RETURN;
	case ZYDIS_MNEMONIC_UIRET:
	case ZYDIS_MNEMONIC_VMCALL:
	case ZYDIS_MNEMONIC_VMLAUNCH:
	case ZYDIS_MNEMONIC_VMRESUME:
		return X86_FAR;
	case ZYDIS_MNEMONIC_XBEGIN:
	case ZYDIS_MNEMONIC_XEND:
	case ZYDIS_MNEMONIC_RSM:
	case ZYDIS_MNEMONIC_INTO:
	case ZYDIS_MNEMONIC_BOUND:
		return X86_PLAIN;
	default:
		break;
	}
	if (insn->meta.category == ZYDIS_CATEGORY_COND_BR)
		return X86_CONDITIONAL;
	bool leaves = insn->meta.category == ZYDIS_CATEGORY_SYSCALL ||
		      insn->meta.category == ZYDIS_CATEGORY_SYSRET ||
		      insn->meta.category == ZYDIS_CATEGORY_INTERRUPT ||
		      insn->meta.category == ZYDIS_CATEGORY_RET;
	return leaves ? X86_FAR : X86_PLAIN;
}

/** Compares both decoders at @bytes, and returns the length, or 0 if Zydis finds no instruction. */
static size_t compare_at(const uint8_t *bytes, size_t size)
{
	ZydisDecodedInstruction theirs;
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&zydis, NULL, bytes, size, &theirs)) ||
	    theirs.encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX ||
	    strncmp(ZydisISAExtGetString(theirs.meta.isa_ext), "KNC", 3) == 0)
		return 0; // Xeon Phi's own encodings are left out too

	struct x86_insn ours, cut;
	bool relative = mode == X86_MODE_64 && theirs.attributes & ZYDIS_ATTRIB_HAS_MODRM &&
			theirs.raw.modrm.mod == 0 && theirs.raw.modrm.rm == 5 &&
			theirs.raw.disp.size;
	bool branches = theirs.raw.imm[0].is_relative && theirs.mnemonic != ZYDIS_MNEMONIC_XBEGIN;
	int64_t displacement = relative	  ? theirs.raw.disp.value
			       : branches ? theirs.raw.imm[0].value.s
					  : 0;
	if (x86_decode_in(mode, bytes, size, &ours) != X86_DECODED ||
	    ours.length != theirs.length || ours.class != class_of(&theirs) ||
	    ours.rip_relative != relative || ours.displacement != displacement ||
	    ours.modrm_offset !=
		    (theirs.attributes & ZYDIS_ATTRIB_HAS_MODRM ? theirs.raw.modrm.offset : 0) ||
	    x86_decode_in(mode, bytes, theirs.length - 1u, &cut) != X86_TRUNCATED) {
		print_error("%016lx ", size >= 8 ? __builtin_bswap64(load_u64(bytes)) : 0);
		fail_msg("%s: length %d, class %d", ZydisMnemonicGetString(theirs.mnemonic),
			 ours.length, ours.class);
	}
	return theirs.length;
}

static int compare_library(struct dl_phdr_info *library, size_t size, void *count)
{
	struct ptsight_error error;
	AUTO(image) struct image *image = NULL;
	if (size < sizeof(*library) || image_open(library->dlpi_name, &image, &error) < 0)
		return 0;
	vector_each(segment, &image->segments) {
		for (size_t at = 0; segment->executable && at < segment->size; ++*(size_t *)count) {
			size_t length = compare_at(image->bytes + segment->file_offset + at,
						   segment->size - at);
			at += MAX(length, 1);
		}
	}
	return 0;
}

TEST(agrees_on_every_instruction_of_the_loaded_libraries)
{
	size_t count = 0;
	dl_iterate_phdr(compare_library, &count);
	assert_true(count > 300000);
}

static void compare_generated(int rounds)
{
	static const uint8_t prefixes[] = { 0x66, 0x67, 0xf2, 0xf3, 0xf0, 0x2e,
					    0x64, 0x65, 0x48, 0x41, 0x4f };
	static const uint8_t escapes[][2] = { { 0x0f }, { 0x0f, 0x38 }, { 0x0f, 0x3a }, { 0xc4 },
					      { 0xc5 }, { 0x62 },	{ 0x8f } };
	uint64_t seed = 2;
	size_t valid = 0;
	for (int round = 0; round < rounds; round++) {
		uint64_t words[] = { random_next(&seed), random_next(&seed), random_next(&seed) };
		uint8_t *bytes = (uint8_t *)words, *at = bytes;
		while (at < bytes + 12 && random_chance(&seed, 40))
			*at++ = prefixes[random_below(&seed, sizeof(prefixes))];
		if (random_chance(&seed, 75)) {
			const uint8_t *escape = escapes[random_below(&seed, ARRAY_SIZE(escapes))];
			memcpy(at, escape, escape[1] ? 2 : 1);
			at[1] &= escape[0] == 0xc4 || escape[0] == 0x62 ? 0xe7
				 : escape[0] == 0x8f			? 0xeb
									: 0xff;
		}
		valid += compare_at(bytes, sizeof(words)) > 0;
	}
	assert_true(valid > (size_t)rounds / 6);
}

TEST(agrees_on_generated_encodings)
{
	compare_generated(3000000);
}

#define APX(text) (const uint8_t *)(text), sizeof(text) - 1

/** Zydis does not know APX. These are what LLVM 19 assembles. */
TEST(knows_the_lengths_of_apx)
{
	static const struct {
		const uint8_t *bytes;
		size_t length;
		enum x86_class class;
		bool is_relative;
	} cases[] = {
		{ APX("\xd5\x58\x01\xc1") },			 // addq %r16, %r17
		{ APX("\xd5\x74\x8b\xbc\xac\x78\x56\x34\x12") }, // movl 305419896(%r20,%r21,4),
		{ APX("\xd5\x18\xbb\x88\x77\x66\x55\x44\x33\x22\x11") }, // movabsq
		{ APX("\xd5\xdc\xaf\xca") },				 // imulq %r18, %r25
		{ APX("\x66\xd5\x10\x81\xc0\x34\x12") },		 // addw $4660, %r16w
		{ APX("\xd5\x4c\x8b\x05\x10\x00\x00\x00"), .is_relative = true }, // movq 16(%rip),
		{ APX("\xd5\x10\xff\xd0"), X86_CALL_INDIRECT },			  // callq *%r16
		{ APX("\xd5\x10\xff\x61\x08"), X86_JUMP_INDIRECT },		  // jmpq *8(%r17)
		{ APX("\xd5\x08\x53") },					  // pushp %rbx
		{ APX("\xd5\x19\x5e") },					  // popp %r30
		{ APX("\x62\xfc\x74\x10\xff\xf0") },		     // push2 %r16, %r17
		{ APX("\x62\xf4\xe4\x18\x8f\xc0") },		     // pop2p %rax, %rbx
		{ APX("\x62\xf4\xdc\x10\x01\xc3") },		     // addq %rax, %rbx, %r20
		{ APX("\x62\xf4\xdc\x10\x81\xc3\x78\x56\x34\x12") }, // addq
		{ APX("\x62\xf4\x5d\x10\x81\xc3\x34\x12") },	     // addw
		{ APX("\x62\xf4\xdc\x10\x83\x05\x10\x00\x00\x00\x01"),
		  .is_relative = true },			     // addq
		{ APX("\x62\xf4\x7c\x0c\x80\xc0\x03") },	     // {nf} addb $3, %al
		{ APX("\x62\xf4\xfc\x0c\x69\xd8\x2c\x01\x00\x00") }, // {nf} imulq
		{ APX("\x62\xf4\xfc\x0c\xf7\xd8") },		     // {nf} negq %rax
		{ APX("\x62\xfc\xf4\x10\xc1\xe0\x03") },	     // shlq $3, %r16, %r17
		{ APX("\x62\xf4\xf4\x18\x24\xc3\x03") },	     // shldq $3, %rax, %rbx, %rcx
		{ APX("\x62\xf4\x44\x04\x81\xf8\x45\x23\x01\x00") }, // ccmpel
		{ APX("\x62\xf4\xc4\x04\x39\xc3") },		     // ccmpeq {dfv=of} %rax, %rbx
		{ APX("\x62\xf4\x0d\x05\xf7\xc0\x34\x12") },	     // ctestnew
		{ APX("\x62\xf4\x0c\x05\xf6\xc3\x12") },	     // ctestneb {dfv=cf} $18, %bl
		{ APX("\x62\xfc\x0c\x05\xf7\x01\x56\x34\x12\x00") }, // ctestnel
		{ APX("\x62\xf4\xf4\x1c\x42\xd8") },		     // cfcmovbq %rax, %rbx, %rcx
		{ APX("\x62\xf4\x7f\x18\x44\xc0") },		     // setzue %al
		{ APX("\x62\xf4\x7d\x18\x6b\xd8\x03") },	     // imulzuw $3, %ax, %bx
		{ APX("\x62\xea\xf4\x00\xf2\xd0") },		     // andnq %r16, %r17, %r18
		{ APX("\x62\xeb\xff\x08\xf0\xc8\x03") },	     // rorxq $3, %r16, %r17
		{ APX("\x62\xec\xfc\x08\xf1\xc8") },		     // crc32q %r16, %r17
		{ APX("\x62\xec\xfc\x08\x60\x08") },		     // movbeq (%r16), %r17
		{ APX("\xf3\xd5\xd8\xb8\xc8") },		     // popcntq %r16, %r17
		{ APX("\x62\xec\xfc\x0c\xf5\xc8") },		     // {nf} lzcntq %r16, %r17
		{ APX("\x62\xf9\x70\x48\x58\x14\x08") }, // vaddps (%r16,%r17), %zmm1, %zmm2
		{ APX("\x62\xf9\xff\x08\x92\xc8") },	 // kmovq %r16, %k1
		{ APX("\xd5\x10\xf6\xc0\x01") },	 // testb $1, %r16b
		{ APX("\xd5\x98\xba\xe0\x03") },	 // btq $3, %r16
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct x86_insn insn;
		assert_int_equal(x86_decode_in(X86_MODE_64, cases[i].bytes, cases[i].length, &insn),
				 X86_DECODED);
		assert_int_equal(insn.length, cases[i].length);
		assert_int_equal(insn.class, cases[i].class);
		assert_int_equal(insn.rip_relative, cases[i].is_relative);
	}
}

TEST(agrees_in_32_and_16_bit_code)
{
	mode = X86_MODE_32;
	ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
	compare_generated(1000000);
	mode = X86_MODE_16;
	ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_COMPAT_16, ZYDIS_STACK_WIDTH_16);
	compare_generated(300000);
}

int main(void)
{
	ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_on_every_instruction_of_the_loaded_libraries),
		cmocka_unit_test(agrees_on_generated_encodings),
		cmocka_unit_test(knows_the_lengths_of_apx),
		cmocka_unit_test(agrees_in_32_and_16_bit_code),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
