// Each coroutine keeps a call stack of its own.
// build: cc -O1 {src} -o {out}
// edge: ping ping_work 1000
// edge: pong pong_work 1000
// calls: ping 1
// calls: pong 1
// stack: ping ping_work
// stack: pong pong_work
// stack: main after
// never: ping pong
#include "case.h"
#include <ucontext.h>

static ucontext_t home, contexts[2];
static char stacks[2][1 << 16];

REAL void yield(int from)
{
	swapcontext(&contexts[from], &contexts[!from]);
	sink++;
}
REAL void ping_work(void)
{
	sink++;
}
REAL void pong_work(void)
{
	sink++;
}
REAL void after(void)
{
	sink++;
}

REAL void ping(void)
{
	for (int i = 0; i < 1000; i++) {
		ping_work();
		yield(0);
	}
}

REAL void pong(void)
{
	for (;;) {
		pong_work();
		yield(1);
	}
}

int main(void)
{
	for (int i = 0; i < 2; i++) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = sizeof stacks[i] };
		contexts[i].uc_link = &home;
		makecontext(&contexts[i], i ? pong : ping, 0);
	}
	swapcontext(&home, &contexts[0]);
	after();
}
