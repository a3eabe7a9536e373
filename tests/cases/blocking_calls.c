// Interrupted system calls restart or fail as their handlers ask, masks are as natively, and a
// thread that waits can be cancelled.
// build: cc -O1 -pthread -fexceptions {src} -o {out}
// calls: on_alarm 2
// calls: on_user 3
// calls: clean_up 1
// stack: main after
// threads: 4
#define _GNU_SOURCE
#include "asleep.h"
#include "case.h"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static int ends[2];
static sigset_t in_handler;

REAL void on_alarm(int number)
{
	sink += write(ends[1], "x", 1) + number;
}
REAL void on_user(int number)
{
	sink += sigprocmask(SIG_BLOCK, NULL, &in_handler) + number;
}
REAL void clean_up(void *unused)
{
	puts(unused ? "?" : "cleaned up");
}
REAL void after(void)
{
	sink++;
}

static void *interrupt_read(void *unused)
{
	pid_t reader = getpid();
	await_syscall(&reader, SYS_read, NULL, 0);
	tgkill(reader, reader, SIGALRM);
	return unused;
}

REAL void read_through_signal(int flags)
{
	char byte;
	pthread_t thread;
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = flags }, NULL);
	pthread_create(&thread, NULL, interrupt_read, NULL);
	ssize_t got = read(ends[0], &byte, 1);
	printf("read %zd%s\n", got, got < 0 && errno == EINTR ? " EINTR" : "");
	pthread_join(thread, NULL);
}

REAL void wait_under_mask(int number)
{
	sigset_t all, waiting, now;
	sigfillset(&all);
	sigemptyset(&waiting);
	sigaddset(&waiting, SIGHUP);
	sigaction(number, &(struct sigaction){ .sa_handler = on_user, .sa_flags = SA_RESETHAND },
		  NULL);
	sigprocmask(SIG_SETMASK, &all, NULL);
	raise(number);
	if (number == SIGSEGV)
		sigprocmask(SIG_SETMASK, &waiting, NULL);
	else
		sigsuspend(&waiting);
	sigprocmask(SIG_SETMASK, &waiting, &now);
	printf("handler %d %d %d, after %d, reset %d\n", sigismember(&in_handler, SIGHUP),
	       sigismember(&in_handler, number), sigismember(&in_handler, SIGTERM),
	       sigismember(&now, SIGSEGV), signal(number, SIG_DFL) == SIG_DFL);
}

static volatile pid_t sleeper_tid;

REAL void *sleeper(void *unused)
{
	sleeper_tid = gettid();
	pthread_cleanup_push(clean_up, unused);
	pause();
	pthread_cleanup_pop(0);
	return NULL;
}

int main(void)
{
	if (pipe(ends) < 0)
		return 1;
	read_through_signal(SA_RESTART);
	read_through_signal(0);
	wait_under_mask(SIGUSR1);
	wait_under_mask(SIGRTMIN);
	wait_under_mask(SIGSEGV);

	pthread_t thread;
	void *result;
	pthread_create(&thread, NULL, sleeper, NULL);
	await_syscall(&sleeper_tid, SYS_pause, NULL, 0);
	pthread_cancel(thread);
	pthread_join(thread, &result);
	printf("cancelled %d\n", result == PTHREAD_CANCELED);
	after();
}
