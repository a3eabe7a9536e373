// Signals, raised and timed, on an alternate stack, disturb neither the program nor its counts.
// build: cc -O1 {src} -o {out}
// edge: main work 3000000
// edge: on_user handled 100
// calls: on_user 100
// stack: main work
// stack: on_user handled
#include "case.h"
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

static volatile sig_atomic_t ticks;
static char spare_stack[1 << 17];

REAL unsigned work(unsigned x)
{
	return x & 1 ? x * 3 + 1 : x / 2 + 7;
}
REAL void handled(void)
{
	sink++;
}
REAL void on_user(int number)
{
	handled();
	sink += number;
}
REAL void on_tick(int number)
{
	ticks += number;
}

int main(void)
{
	sigaltstack(&(stack_t){ .ss_sp = spare_stack, .ss_size = sizeof spare_stack }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_user, .sa_flags = SA_ONSTACK },
		  NULL);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_tick, .sa_flags = SA_RESTART },
		  NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);

	unsigned x = 27;
	for (int i = 0; i < 3000000; i++) {
		x = work(x + i);
		if (i % 30000 == 0)
			raise(SIGUSR1);
	}
	while (!ticks) // a loop without system calls still gets its signal
		;
	printf("%u\n", x);
}
