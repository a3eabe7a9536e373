// Hand-written fibers keep stacks of their own, whether they switch by a return or by a jump, and
// even when their stacks are carved out of main's frame.
// build: cc -O1 {src} -o {out}
// build: cc -O1 -DBY_JUMP {src} -o {out}
// build: cc -O1 -DBY_JUMP -DCARVED {src} -o {out}
// needs-hints: a jump to a new fiber looks like a tail call, and fibers wait at the same address
// calls: red 1
// calls: blue 1
// edge: red red_work 500
// edge: blue blue_work 500
// stack: red shared red_leaf
// stack: blue shared blue_leaf
// stack: main schedule between
// never: red blue
// never: main red
#include "case.h"

#define STACK_WORDS 4096

void switch_to(void **save, void *load);
__asm__(".globl switch_to; .type switch_to, @function; switch_to:"
	"push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
	"mov %rsp, (%rdi); mov %rsi, %rsp;"
	"pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx;"
#ifdef BY_JUMP
	"pop %rcx; jmp *%rcx;"
#else
	"ret;"
#endif
	".size switch_to, . - switch_to");

static void *home, *fibers[2];

REAL void red_work(void)
{
	sink++;
}
REAL void blue_work(void)
{
	sink++;
}
REAL void red_leaf(void)
{
	sink++;
}
REAL void blue_leaf(void)
{
	sink++;
}
REAL void between(void)
{
	sink++;
}

// Both fibers wait at the same address, and call on from there before they return.
REAL void shared(int self, void (*leaf)(void))
{
	switch_to(&fibers[self], home);
	leaf();
	sink++;
}

REAL void red(void)
{
	for (;;) {
		red_work();
		shared(0, red_leaf);
	}
}

REAL void blue(void)
{
	for (;;) {
		blue_work();
		shared(1, blue_leaf);
	}
}

REAL void schedule(void)
{
	for (int i = 0; i < 1000; i++) {
		switch_to(&home, fibers[i % 2]);
		between();
	}
}

int main(void)
{
#ifndef CARVED
	static
#endif
		_Alignas(16) void *stacks[2][STACK_WORDS];
	for (int i = 0; i < 2; i++) {
		stacks[i][STACK_WORDS - 2] = i ? (void *)blue : (void *)red;
		fibers[i] = &stacks[i][STACK_WORDS - 8];
	}
	schedule();
	home = fibers[0] = fibers[1] = 0;
}
