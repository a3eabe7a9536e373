// A coroutine keeps its whole stack as it moves from thread to thread.
// build: cc -O1 -pthread {src} -o {out}
// needs-hints: only the stack pointer tells which stack another thread has left
// calls: traveller 1
// edge: inner work 20
// stack: traveller outer inner work
// threads: 21
#include "case.h"
#include <pthread.h>
#include <ucontext.h>

static ucontext_t home, away;
static char stack[1 << 16];

REAL void work(void)
{
	sink++;
}

REAL void inner(void)
{
	for (;;) {
		work();
		swapcontext(&away, &home);
	}
}

REAL void outer(void)
{
	inner();
	sink++;
}
REAL void traveller(void)
{
	outer();
	sink++;
}
REAL void *host(void *unused)
{
	swapcontext(&home, &away);
	return unused;
}

int main(void)
{
	getcontext(&away);
	away.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
	makecontext(&away, traveller, 0);
	for (int i = 0; i < 20; i++) {
		pthread_t thread;
		pthread_create(&thread, NULL, host, NULL);
		pthread_join(thread, NULL);
	}
}
