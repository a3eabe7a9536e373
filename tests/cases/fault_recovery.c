// A handler sees the exact faulting instruction, and may mend the fault, skip it or jump away.
// build: cc -O1 {src} -o {out}
// build: cc -O1 -static {src} -o {out}
// calls: on_fault 500
// edge: main after 100
// stack: main after
// stack: [signal] on_fault inspect
// depth: 40
#define _GNU_SOURCE
#include "case.h"
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

extern char at_store[], at_divide[], at_invalid[], after_trap[];
static sigjmp_buf away;
static char *page;
static const char *expected;
static int wrong;

REAL void inspect(const greg_t *regs)
{
	wrong += regs[REG_RIP] != (greg_t)expected;
}
REAL void after(void)
{
	sink++;
}

REAL void on_fault(int number, siginfo_t *info, void *context)
{
	greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
	inspect(regs);
	if (number == SIGFPE || number == SIGILL) {
		wrong += info->si_addr != expected;
		regs[REG_RIP] += 2;
	} else if (expected == at_store) {
		wrong += info->si_addr != page || regs[REG_R11] != 42;
		mprotect(page, 4096, PROT_READ | PROT_WRITE);
	} else if (number == SIGSEGV) {
		wrong += info->si_code != SEGV_ACCERR;
		siglongjmp(away, 1);
	}
}

REAL void provoke(void)
{
	mprotect(page, 4096, PROT_NONE);
	expected = at_store;
	__asm__ volatile("mov $42, %%r11; at_store: mov %%r11, (%0)"
			 :
			 : "r"(page)
			 : "r11", "memory");
	expected = at_divide;
	__asm__ volatile("xor %%ecx, %%ecx; at_divide: div %%ecx"
			 :
			 :
			 : "rax", "rcx", "rdx", "memory");
	expected = at_invalid;
	__asm__ volatile("at_invalid: ud2" : : : "memory");
	expected = after_trap;
	__asm__ volatile("int3; after_trap:" : : : "memory");
}

int main(void)
{
	const int faults[] = { SIGSEGV, SIGFPE, SIGILL, SIGTRAP };
	for (int i = 0; i < 4; i++)
		sigaction(faults[i],
			  &(struct sigaction){ .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO },
			  NULL);
	page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (volatile int i = 0; i < 100; i++) {
		provoke();
		expected = page;
		if (!sigsetjmp(away, 1))
			((void (*)(void))page)();
		after();
	}
	printf("%d wrong, %d\n", wrong, *page);
}
