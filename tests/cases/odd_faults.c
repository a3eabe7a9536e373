// The details of faults that the recorder raises itself, and SIGSEGV as an ordinary signal.
// build: cc -O1 {src} -o {out}
// calls: on_fault 5
// calls: on_sent 1
#define _GNU_SOURCE
#include "case.h"
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <ucontext.h>
#include <unistd.h>

static sigjmp_buf away;

REAL void on_sent(int number)
{
	printf("sent %d\n", number); // NOLINT(bugprone-signal-handler): it runs only in sigsuspend
}
REAL void breakpoint(void)
{
	__asm__ volatile("int3");
}

REAL void on_fault(int number, siginfo_t *info, void *context)
{
	const greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
	printf("signal %d, code %d, trap %lld, error %llx\n", number, info->si_code,
	       regs[REG_TRAPNO], regs[REG_ERR]);
	siglongjmp(away, 1);
}

static void try_to_call(void *code)
{
	if (!sigsetjmp(away, 1))
		((void (*)(void))code)();
}

static void provoke_faults(void)
{
	const int faults[] = { SIGSEGV, SIGBUS, SIGTRAP };
	for (int i = 0; i < 3; i++)
		sigaction(faults[i],
			  &(struct sigaction){ .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO },
			  NULL);
	static char data[] = "\xc3";
	try_to_call(breakpoint);
	try_to_call((void *)8);
	try_to_call(data);
	try_to_call((void *)0x4141414141414141);
	try_to_call(
		mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, memfd_create("empty", 0), 0));

	personality(READ_IMPLIES_EXEC);
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	*page = data[0];
	try_to_call(page);
	personality(0);
}

int main(int argc, char **argv)
{
	if (argc > 1)
		return raise(SIGSEGV) + printf("still ignored\n");
	provoke_faults();

	sigset_t segv, none, pending;
	sigemptyset(&none);
	sigemptyset(&segv);
	sigaddset(&segv, SIGSEGV);
	signal(SIGSEGV, on_sent);
	sigprocmask(SIG_BLOCK, &segv, NULL);
	raise(SIGSEGV);
	sigpending(&pending);
	printf("pending %d, taken %d\n", sigismember(&pending, SIGSEGV), sigwaitinfo(&segv, NULL));
	raise(SIGSEGV);
	sigsuspend(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);

	signal(SIGSEGV, SIG_IGN);
	fflush(stdout);
	return execl(argv[0], argv[0], "again", NULL);
}
