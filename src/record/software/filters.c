// Classic BPF as seccomp runs it. A filter that the kernel has not checked yet may be anything.
#include "record/software/filters.h"

#include <asm/prctl.h>
#include <asm/unistd.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/mman.h>
#include <linux/seccomp.h>

#include "base/bytes.h"
#include "base/macros.h"

#define REFUSAL SECCOMP_RET_KILL_PROCESS

static bool are_same(const struct sock_filter *one, const struct sock_filter *other, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (load_u64((const uint8_t *)(one + i)) != load_u64((const uint8_t *)(other + i)))
			return false;
	return true;
}

uint64_t filters_add(struct filters *filters, size_t length)
{
	size_t end = filters_end(filters);
	for (size_t i = 0, start = 0; i < filters->count; start = filters->ends[i++])
		if (filters->ends[i] - start == length &&
		    are_same(filters->code + start, filters->code + end, length))
			return 1ul << i;
	filters->ends[filters->count] = (uint16_t)(end + length);
	return 1ul << __atomic_fetch_add(&filters->count, 1, __ATOMIC_SEQ_CST);
}

static uint32_t compute(unsigned operation, uint32_t a, uint32_t operand)
{
	switch (operation) {
	case BPF_ADD:
		return a + operand;
	case BPF_SUB:
		return a - operand;
	case BPF_MUL:
		return a * operand;
	case BPF_DIV:
		return a / operand;
	case BPF_OR:
		return a | operand;
	case BPF_AND:
		return a & operand;
	case BPF_LSH:
		return a << (operand & 31);
	case BPF_RSH:
		return a >> (operand & 31);
	case BPF_XOR:
		return a ^ operand;
	default:
		return -a;
	}
}

static uint32_t jump_distance(struct sock_filter insn, uint32_t a, uint32_t operand)
{
	unsigned test = BPF_OP(insn.code);
	bool holds = test == BPF_JEQ   ? a == operand
		     : test == BPF_JGT ? a > operand
		     : test == BPF_JGE ? a >= operand
				       : (a & operand) != 0;
	return test == BPF_JA ? insn.k : holds ? insn.jt : insn.jf;
}

static uint32_t load(struct sock_filter insn, const struct seccomp_data *call,
		     const uint32_t memory[BPF_MEMWORDS])
{
	switch (BPF_MODE(insn.code)) {
	case BPF_ABS:
		return insn.k <= sizeof(*call) - 4 ? load_u32((const uint8_t *)call + insn.k) : 0;
	case BPF_LEN:
		return sizeof(*call);
	case BPF_MEM:
		return memory[insn.k % BPF_MEMWORDS];
	default:
		return insn.k;
	}
}

static uint32_t run(const struct sock_filter *code, size_t length, const struct seccomp_data *call)
{
	uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = { 0 };
	for (size_t at = 0; at < length; at++) {
		struct sock_filter insn = code[at];
		unsigned class = BPF_CLASS(insn.code);
		uint32_t operand = BPF_SRC(insn.code) == BPF_X ? x : insn.k;
		if (class == BPF_RET)
			return BPF_RVAL(insn.code) == BPF_A ? a : insn.k;
		if (class == BPF_ALU && BPF_OP(insn.code) == BPF_DIV && !operand)
			return REFUSAL;
		if (class == BPF_LD || class == BPF_LDX)
			*(class == BPF_LD ? &a : &x) = load(insn, call, memory);
		else if (class == BPF_ST || class == BPF_STX)
			memory[insn.k % BPF_MEMWORDS] = class == BPF_ST ? a : x;
		else if (class == BPF_ALU)
			a = compute(BPF_OP(insn.code), a, operand);
		else if (class == BPF_JMP)
			at += jump_distance(insn, a, operand);
		else if (BPF_MISCOP(insn.code) == BPF_TAX)
			x = a;
		else
			a = x;
	}
	return REFUSAL;
}

bool filters_allow(const struct filters *filters, uint64_t set, long number,
		   const uint64_t arguments[6])
{
	struct seccomp_data call = { (int)number, AUDIT_ARCH_X86_64 };
	for (size_t i = 0; i < ARRAY_SIZE(call.args); i++)
		call.args[i] = arguments[i];
	for (size_t i = 0, start = 0; i < filters->count; start = filters->ends[i++]) {
		uint32_t action =
			set >> i & 1 ? run(filters->code + start, filters->ends[i] - start, &call) &
					       SECCOMP_RET_ACTION_FULL
				     : SECCOMP_RET_ALLOW;
		if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
			return false;
	}
	return true;
}

/** Under the runtime, every call comes from one address that is not the program's. */
static bool reads_address(const struct filters *filters, uint64_t set)
{
	for (size_t i = 0, at = 0; i < filters->count; i++)
		for (; at < filters->ends[i]; at++)
			if (set >> i & 1 && filters->code[at].code == (BPF_LD | BPF_W | BPF_ABS) &&
			    filters->code[at].k -
					    offsetof(struct seccomp_data, instruction_pointer) <
				    8)
				return true;
	return false;
}

#define ANY UINT64_C(0x7f0000001000) // stands for an address, or a size
#define OWN_PID (ANY + 1)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define OWN_MEMORY (MAP_PRIVATE | MAP_ANONYMOUS)
#define SEGV 11
#define SET_MASK 2
#define NEED(stage, name, ...)                     \
	{                                          \
#name, STAGE_##stage, __NR_##name, \
		{                                  \
			__VA_ARGS__                \
		}                                  \
	}

/** The runtime does without any other call. */
static const struct {
	char name[16]; // no pointer, as the runtime has no relocations
	enum runtime_stage stage;
	int number;
	uint64_t arguments[6];
} needs[] = {
	NEED(RUNNING, rt_sigreturn, 0),
	NEED(RUNNING, rt_sigprocmask, SET_MASK, ANY, ANY, 8),
	NEED(RUNNING, rt_sigaction, SEGV, ANY, 0, 8),
	NEED(RUNNING, sigaltstack, ANY),
	NEED(RUNNING, futex, ANY, FUTEX_WAIT, 1, ANY),
	NEED(RUNNING, futex, ANY, FUTEX_WAKE, 1),
	NEED(RUNNING, futex, ANY, FUTEX_WAIT_PRIVATE, 1),
	NEED(RUNNING, futex, ANY, FUTEX_WAKE_PRIVATE, 1),
	NEED(RUNNING, mmap, 0, PAGE_BYTES, READ_WRITE, OWN_MEMORY | MAP_NORESERVE, UINT64_MAX),
	NEED(RUNNING, munmap, ANY, PAGE_BYTES),
	NEED(RUNNING, mprotect, ANY, PAGE_BYTES, PROT_NONE),
	NEED(RUNNING, mprotect, ANY, PAGE_BYTES, READ_WRITE),
	NEED(RUNNING, mprotect, ANY, PAGE_BYTES, READ_WRITE | PROT_EXEC),
	NEED(RUNNING, clock_gettime, 1, ANY),
	NEED(RUNNING, getpid, 0),
	NEED(RUNNING, gettid, 0),
	NEED(RUNNING, tgkill, OWN_PID, OWN_PID, SEGV),
	NEED(RUNNING, arch_prctl, ARCH_SET_GS, ANY),
	NEED(STARTING, mmap, 0, PAGE_BYTES, READ_WRITE | PROT_EXEC, OWN_MEMORY, UINT64_MAX),
	NEED(STARTING, socketpair, 1, 2, 0, ANY),
	NEED(STARTING, close, 3),
};

const char *filters_find_need(const struct filters *filters, uint64_t set, enum runtime_stage stage,
			      uint32_t pid, struct direct_means direct)
{
	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		uint64_t arguments[6];
		for (size_t k = 0; k < ARRAY_SIZE(arguments); k++)
			arguments[k] =
				needs[i].arguments[k] == OWN_PID ? pid : needs[i].arguments[k];
		if (needs[i].stage <= stage &&
		    !(direct.sets_gs && needs[i].number == __NR_arch_prctl) &&
		    !(direct.reads_clock && needs[i].number == __NR_clock_gettime) &&
		    !filters_allow(filters, set, needs[i].number, arguments))
			return needs[i].name;
	}
	return reads_address(filters, set) ? "system calls from its own code" : NULL;
}
