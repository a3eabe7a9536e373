// One CPU of level x86-64-v3, and nothing beyond: a Haswell with one core. The leaves are those of
// the Intel SDM, volume 2, under CPUID.
#include "repeatable.h"

#include <cpuid.h>

#define LAST_BASIC_LEAF 0xd
#define FIRST_EXTENDED_LEAF 0x80000000u
#define FIRST_NAME_LEAF 0x80000002u
#define LAST_EXTENDED_LEAF 0x80000008u
#define ANY_SUBLEAF UINT32_MAX

#define SIGNATURE 0x306c3
#define ONE_CORE_WITH_64_BYTE_LINES 0x10800
#define ASK_LEAF_4 0xff01
#define STATE_X87_SSE_AVX 7
#define AVX_STATE_BYTES 256
#define AVX_STATE_OFFSET 576
#define MOST_STATE_BYTES 11008u // with AMX

#define FEATURE_FPU (1u << 0)
#define FEATURE_TSC (1u << 4)
#define FEATURE_CLFLUSH (1u << 19)
#define FEATURE_SYSCALL (1u << 11)
#define FEATURE_NX (1u << 20)

#define OLD_FEATURES                                                                        \
	(FEATURE_FPU | FEATURE_TSC | bit_CMPXCHG8B | bit_CMOV | FEATURE_CLFLUSH | bit_MMX | \
	 bit_FXSAVE | bit_SSE | bit_SSE2)
#define NEW_FEATURES                                                                             \
	(bit_SSE3 | bit_SSSE3 | bit_FMA | bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_MOVBE | \
	 bit_POPCNT | bit_XSAVE | bit_OSXSAVE | bit_AVX | bit_F16C)

enum cache_type {
	CACHE_OF_DATA = 1,
	CACHE_OF_CODE,
	CACHE_OF_BOTH,
};

// clang-format off
#define CACHE(type, level, ways, kib) \
	{ (type) | (level) << 5 | 1u << 8, ((ways) - 1u) << 22 | 63, (kib) * 1024 / 64 / (ways) - 1 }
// clang-format on

static const struct leaf {
	uint32_t number, subleaf;
	uint32_t words[4]; // EAX, EBX, ECX and EDX
} leaves[] = {
	{ 0,
	  ANY_SUBLEAF,
	  { LAST_BASIC_LEAF, signature_INTEL_ebx, signature_INTEL_ecx, signature_INTEL_edx } },
	{ 1, ANY_SUBLEAF, { SIGNATURE, ONE_CORE_WITH_64_BYTE_LINES, NEW_FEATURES, OLD_FEATURES } },
	{ 2, ANY_SUBLEAF, { ASK_LEAF_4 } },
	{ 4, 0, CACHE(CACHE_OF_DATA, 1, 8, 32) },
	{ 4, 1, CACHE(CACHE_OF_CODE, 1, 8, 32) },
	{ 4, 2, CACHE(CACHE_OF_BOTH, 2, 8, 256) },
	{ 4, 3, CACHE(CACHE_OF_BOTH, 3, 16, 8192) },
	{ 7, 0, { 0, bit_BMI | bit_AVX2 | bit_BMI2 } },
	{ LAST_BASIC_LEAF, 0, { STATE_X87_SSE_AVX } },
	{ LAST_BASIC_LEAF, 2, { AVX_STATE_BYTES, AVX_STATE_OFFSET } },
	{ FIRST_EXTENDED_LEAF, ANY_SUBLEAF, { LAST_EXTENDED_LEAF } },
	{ FIRST_EXTENDED_LEAF + 1,
	  ANY_SUBLEAF,
	  { 0, 0, bit_LAHF_LM | bit_LZCNT, FEATURE_SYSCALL | FEATURE_NX | bit_LM } },
	{ LAST_EXTENDED_LEAF, ANY_SUBLEAF, { 48 << 8 | 39 } }, // the bits of addresses
};

uint32_t fixed_cpu_capabilities(void)
{
	return OLD_FEATURES;
}

static void find_leaf(uint32_t number, uint32_t subleaf, uint32_t words[4])
{
	static const char name[48] = "ptsight's fixed x86-64-v3";
	for (size_t i = 0; i < ARRAY_SIZE(leaves); i++)
		if (leaves[i].number == number &&
		    (leaves[i].subleaf == subleaf || leaves[i].subleaf == ANY_SUBLEAF))
			memcpy(words, leaves[i].words, sizeof(leaves[i].words));
	if (number - FIRST_NAME_LEAF < sizeof(name) / sizeof(leaves->words))
		memcpy(words, name + (number - FIRST_NAME_LEAF) * sizeof(leaves->words),
		       sizeof(leaves->words));
	if (number != LAST_BASIC_LEAF || subleaf)
		return;
	// XSAVE still writes whatever the real CPU has, and programs make room by this size.
	unsigned a, real_bytes, c, d;
	__cpuid_count(LAST_BASIC_LEAF, 0, a, real_bytes, c, d);
	words[1] = words[2] = MAX(real_bytes, MOST_STATE_BYTES);
}

void fixed_cpu_run(struct thread *thread, bool is_cpuid)
{
	uint64_t *regs = thread->regs;
	uint32_t words[4] = { is_cpuid ? 0 : STATE_X87_SSE_AVX };
	if (is_cpuid) {
		find_leaf((uint32_t)regs[RAX], (uint32_t)regs[RCX], words);
		regs[RBX] = words[1];
		regs[RCX] = words[2];
	}
	regs[RAX] = words[0];
	regs[RDX] = words[3];
}
