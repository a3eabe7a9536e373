// A child that is forked in a coroutine inherits the stacks that wait, too.
// build: cc -O1 {src} -o {out}
// needs-hints: nothing else ties a child to its parent's stacks
// calls: after 2
// stack: main outer after
#include "case.h"
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static ucontext_t home, away;
static char stack[1 << 16];

REAL void after(void)
{
	sink++;
}
REAL void forker(void)
{
	if (fork() > 0)
		wait(NULL);
}

REAL void outer(void)
{
	getcontext(&away);
	away.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
	away.uc_link = &home;
	makecontext(&away, forker, 0);
	swapcontext(&home, &away);
	after();
}

int main(void)
{
	outer();
}
