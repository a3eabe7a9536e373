// A process to attach to and detach from, over and over. Each thread checks one thing that must
// survive that. It says "ready", runs until its input ends, and then says "right".
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "case.h"

#define CHECK(condition)                                                     \
	do {                                                                 \
		if (!(condition)) {                                          \
			printf("wrong: %s (errno %d)\n", #condition, errno); \
			fflush(stdout);                                      \
			_exit(1);                                            \
		}                                                            \
	} while (0)

static volatile int over;
static int finish[2]; // a pipe, closed at the end
static int futex_word;
static pthread_t receiver_thread;
static _Atomic long signals_sent, signals_handled;
static sigjmp_buf recovery;

REAL uint64_t mix(uint64_t value)
{
	return value % 3 ? value * 6364136223846793005u + 1 : value >> 1 ^ 0x9e3779b97f4a7c15u;
}

REAL double crunch(void)
{
	uint64_t value = 1;
	double sum = 0;
	for (int i = 0; i < 20000; i++)
		sum = sum * 0.999 + (double)((value = mix(value)) >> 40);
	return sum;
}

static void *compute(void *unused)
{
	static uint64_t own_segment = 0x1234;
	double expected = crunch();
	syscall(SYS_arch_prctl, ARCH_SET_GS, &own_segment);
	while (!over) {
		uint64_t through_gs;
		CHECK(crunch() == expected);
		__asm__ volatile("mov %%gs:0, %0" : "=r"(through_gs));
		CHECK(through_gs == own_segment);
	}
	return unused;
}

static void on_signal(int number)
{
	stack_t stack;
	CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_ONSTACK);
	sink += (long)crunch() + number; // long enough to be attached to and detached from
	signals_handled++;
}

static void *receive(void *unused)
{
	static char memory[1 << 16];
	sigset_t none, now;
	sigemptyset(&none);
	sigaltstack(&(stack_t){ .ss_sp = memory, .ss_size = sizeof(memory) }, NULL);
	for (;;) {
		long before = signals_handled;
		CHECK(sigsuspend(&none) < 0 && errno == EINTR && signals_handled > before);
		pthread_sigmask(SIG_BLOCK, NULL, &now);
		CHECK(sigismember(&now, SIGRTMIN));
	}
	return unused;
}

static void *send_signals(void *unused)
{
	while (!over) {
		if (signals_sent - signals_handled < 4) {
			signals_sent++;
			pthread_kill(receiver_thread, SIGRTMIN);
		}
		CHECK(usleep(1000) == 0);
	}
	while (signals_handled < signals_sent)
		usleep(1000);
	CHECK(signals_handled == signals_sent);
	return unused;
}

static void on_fault(int number)
{
	siglongjmp(recovery, number);
}

static void *fault(void *unused)
{
	for (volatile int round = 0; !over; round++) {
		if (!sigsetjmp(recovery, 1))
			CHECK(*(volatile int *)8 && 0);
		if (round % 50 == 0)
			usleep(1000);
	}
	return unused;
}

static void *wait_in_read(void *unused)
{
	char byte;
	CHECK(read(finish[0], &byte, 1) == 0);
	return unused;
}

static void *wait_in_epoll(void *unused)
{
	struct epoll_event event = { EPOLLIN };
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	epoll_ctl(epoll, EPOLL_CTL_ADD, finish[0], &event);
	while (epoll_wait(epoll, &event, 1, -1) != 1)
		CHECK(errno == EINTR && getenv("EPOLL_MAY_FAIL"));
	return unused;
}

static void *wait_in_poll(void *unused)
{
	CHECK(poll(&(struct pollfd){ finish[0], POLLIN }, 1, 1000000) == 1);
	return unused;
}

static void *wait_in_futex(void *unused)
{
	while (!over)
		CHECK(syscall(SYS_futex, &futex_word, FUTEX_WAIT, 0,
			      &(struct timespec){ 0, 30000000 }) < 0 &&
		      errno == ETIMEDOUT);
	return unused;
}

static void *brief(void *value)
{
	return (void *)mix((uint64_t)value);
}

static void *start_threads(void *unused)
{
	for (uint64_t i = 0; !over; i++) {
		pthread_t thread;
		void *result;
		CHECK(pthread_create(&thread, NULL, brief, (void *)i) == 0);
		CHECK(pthread_join(thread, &result) == 0 && result == (void *)mix(i));
		usleep(500);
	}
	return unused;
}

/** posix_spawn would map a stack for a moment, and the test compares the mappings. */
static pid_t start_briefly(int by_exec)
{
	pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
	if (!child) {
		if (by_exec)
			execl("/bin/true", "true", NULL);
		_exit(by_exec);
	}
	return child;
}

static void *start_processes(void *unused)
{
	for (int i = 0; !over; i++) {
		int status;
		// glibc's fork may block signals, and a SIGCHLD would then wake epoll_wait.
		pid_t child = i % 3 ? start_briefly(i % 3 - 1) : (pid_t)syscall(SYS_fork);
		if (!child)
			_exit(crunch() == 0);
		CHECK(waitpid(child, &status, 0) == child && status == 0);
		usleep(3000);
	}
	return unused;
}

static void *serve_input(void *unused)
{
	void *(*const jobs[])(void *) = { compute,	 send_signals,	fault,
					  wait_in_read,	 wait_in_epoll, wait_in_poll,
					  wait_in_futex, start_threads, start_processes };
	pthread_t threads[sizeof(jobs) / sizeof(*jobs)];
	char byte;
	pthread_create(&receiver_thread, NULL, receive, NULL);
	for (size_t i = 0; i < sizeof(jobs) / sizeof(*jobs); i++)
		pthread_create(&threads[i], NULL, jobs[i], NULL);
	while (!signals_handled)
		usleep(1000);
	puts("ready");
	fflush(stdout);

	CHECK(read(0, &byte, 1) == 0);
	over = 1;
	CHECK(close(finish[1]) == 0);
	for (size_t i = 0; i < sizeof(jobs) / sizeof(*jobs); i++)
		pthread_join(threads[i], NULL);
	CHECK(signals_handled > 0);
	puts("right");
	exit(0);
	return unused;
}

/** With an argument, the main thread exits at once. */
int main(int argc, char **argv)
{
	sigset_t blocked;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGRTMIN);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  NULL);
	signal(SIGSEGV, on_fault);
	CHECK(pipe2(finish, O_CLOEXEC) == 0);
	if (argc < 2)
		serve_input(argv);
	pthread_t thread;
	pthread_create(&thread, NULL, serve_input, NULL);
	pthread_exit(NULL);
}
