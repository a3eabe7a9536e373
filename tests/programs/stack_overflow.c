// Recurses without a single conditional branch until its stack runs out, after 4096 calls.
#define _GNU_SOURCE
#include "case.h"
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static char spare_stack[1 << 16];

REAL void plunge(void)
{
	sink++;
	plunge();
}
REAL void on_overflow(int number)
{
	printf("%ld %d\n", sink, number);
	fflush(stdout);
	_exit(0);
}

int main(void)
{
	sigaltstack(&(stack_t){ .ss_sp = spare_stack, .ss_size = sizeof spare_stack }, NULL);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_overflow, .sa_flags = SA_ONSTACK },
		  NULL);
	// Each call takes 16 bytes of these 64 KiB.
	char *stack =
		mmap(NULL, 17 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(stack, 4096, PROT_NONE);
	__asm__ volatile("mov %0, %%rsp; call plunge" : : "r"(stack + (17 << 12)) : "memory");
}
