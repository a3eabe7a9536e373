// Operands that are out of the cache's reach, or go through GS, give the same results.
// build: cc -O1 {src} -o {out}
// build: cc -O1 -no-pie -fno-pie {src} -o {out}
// calls: reached 2
#define _GNU_SOURCE
#include "case.h"
#include <asm/prctl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// Position-independent, with its data after it. Like a JVM, it sets the alignment check for a moment.
// It uses each register that a translator might borrow.
extern char sample[], sample_end[];
__asm__("sample: pushf; orl $0x40000, (%rsp); popf; jmp 3f; nop; 3: pushf; andl $~0x40000, (%rsp);"
	"popf; push %rbx; push %rbp; mov $1, %esi; mov $2, %edi; mov $3, %ebp; mov $4, %r11d;"
	"add 1f(%rip), %rsi; add 1f(%rip), %rdi; add 1f(%rip), %rbp; add 1f(%rip), %r11;"
	"addq $7, 1f(%rip); mov 1f(%rip), %bh; movzbl %bh, %ebx; push 1f(%rip); pop 2f(%rip);"
	"movq 2f(%rip), %xmm1; movq %xmm1, %rax; lea 2f(%rip), %rcx; add (%rcx), %rax;"
	"imul $3, 2f(%rip), %rdx; add %rdx, %rax; add %rsi, %rax; add %rdi, %rax; add %rbp, %rax;"
	"add %r11, %rax; add %rbx, %rax; pop %rbp; pop %rbx; ret;"
	".balign 256; 1: .quad 100; 2: .quad 0; sample_end:");

REAL void reached(void)
{
	sink++;
}

static long run_at(unsigned long hint)
{
	char *code = mmap((void *)hint, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, sample, (size_t)(sample_end - sample));
	return ((long (*)(void))code)() * 1000 + ((long (*)(void))code)();
}

int main(void)
{
	printf("%ld %ld %ld\n", run_at(0), run_at(0x10000000), run_at(0x200000000000));

	long area[4] = { 11, 22, (long)reached }, base = 0, value;
	syscall(SYS_arch_prctl, ARCH_SET_GS, area);
	syscall(SYS_arch_prctl, ARCH_GET_GS, &base);
	__asm__ volatile(
		"mov $1, %%esi; mov %%gs:0, %%r11; add %%gs:(,%%rsi,8), %%r11; mov %%r11, %%gs:24;"
		"mov %%gs:24, %0; push %0; push %0; call *%%gs:16; call *%%gs:16; pop %0; pop %0"
		: "=D"(value)
		:
		: "rax", "rsi", "r11", "memory");
	printf("%d %ld %ld\n", base == (long)area, value, area[3]);
}
