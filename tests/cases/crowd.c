// Thousands of coroutines that wait at one address, resumed out of order, keep their own callers.
// build: cc -O1 {src} -o {out}
// needs-hints: they all wait at the same address
// edge: pause_then even_work 15000
// stack: even pause_then even_work
// stack: odd pause_then odd_work
#include "case.h"
#include <ucontext.h>

#define COUNT 10000
#define STACK_BYTES 4096

static ucontext_t home, contexts[COUNT];
static char stacks[COUNT][STACK_BYTES];

REAL void even_work(void)
{
	sink++;
}
REAL void odd_work(void)
{
	sink++;
}
REAL void pause_then(int self, void (*work)(void))
{
	swapcontext(&contexts[self], &home);
	work();
	sink++;
}
REAL void even(int self)
{
	for (;;)
		pause_then(self, even_work);
}
REAL void odd(int self)
{
	for (;;)
		pause_then(self, odd_work);
}

int main(void)
{
	swapcontext(&home, &home); // the dynamic linker needs more stack than a coroutine has
	for (int i = 0; i < COUNT; i++) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_BYTES };
		makecontext(&contexts[i], (void (*)(void))(i % 2 ? odd : even), 1, i);
	}
	for (long turn = 0; turn < 4 * COUNT; turn++)
		swapcontext(&home, &contexts[turn * 7919 % COUNT]);
}
