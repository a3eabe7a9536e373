// Under a storm of signals, the handler sees and the program keeps every register, the flags, the
// red zone and the vector state, through every kind of branch.
// large: it runs long
// build: cc -O1 {src} -o {out}
// build: cc -O1 -no-pie -fno-pie {src} -o {out}
// calls: spin 1
// stack: main spin
#define _GNU_SOURCE
#include "case.h"
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <ucontext.h>

#define CARRY_AND_DIRECTION 0x401

// Nothing in the loop changes a flag or a register, but for RCX, which counts the signals down.
long spin(void);
__asm__(".type spin, @function; spin:"
	"mov $0xa, %eax; mov $0xd, %edx; mov $0x6, %esi; mov $0x7, %edi; mov $0xb, %r11d;"
	"lea 4f(%rip), %r8; lea 6f(%rip), %r9; movq %r11, %xmm7; movq $0x5a, -112(%rsp); stc; std;"
	"spin_loop: jnc 5f; jc 1f; ud2;"
	"1: call 4f; call *%r8; jmp *%r9;"
	"6: xchg %r11, %rax; xchg %r11, %rax; mov remaining(%rip), %rcx; jrcxz spin_end; loop "
	"spin_loop;"
	"jmp spin_loop;"
	"4: ret;"
	"spin_end: movq %xmm7, %rcx; adc %rcx, %rax; add %rdx, %rax; add %rsi, %rax; add %rdi, "
	"%rax;"
	"add %r11, %rax; add -112(%rsp), %rax;"
	"5: cld; ret; .size spin, . - spin");
extern char spin_loop[], spin_end[];

volatile long remaining = 3000;
static long wrong;

REAL void on_tick(int number, siginfo_t *info, void *context)
{
	const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
	const greg_t *regs = machine->gregs;
	if (!remaining || regs[REG_RIP] < (greg_t)spin_loop || regs[REG_RIP] >= (greg_t)spin_end)
		return;
	wrong += number != info->si_signo || regs[REG_RAX] + regs[REG_R11] != 0xa + 0xb ||
		 (regs[REG_RAX] != 0xa && regs[REG_RAX] != 0xb) || regs[REG_RDX] != 0xd ||
		 regs[REG_RSI] != 6 || regs[REG_RDI] != 7 ||
		 machine->fpregs->_xmm[7].element[0] != 0xb ||
		 (regs[REG_EFL] & CARRY_AND_DIRECTION) != CARRY_AND_DIRECTION;
	__asm__ volatile("pxor %%xmm7, %%xmm7" : : : "xmm7");
	remaining--;
}

int main(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = on_tick, .sa_flags = SA_SIGINFO },
		  NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } }, NULL);
	long sum = spin();
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	printf("%ld wrong, sum %ld\n", wrong, sum);
}
