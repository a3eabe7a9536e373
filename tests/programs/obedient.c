// Does what each line of its input says, and answers it, so that a test knows what ran and when.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "case.h"

#define WORKERS 3

static pthread_barrier_t barrier, idler_started;
static long steps;
static int (*generated)(void);

REAL void step(void)
{
	sink++;
}

REAL void steps_of_work(void)
{
	for (long i = 0; i < steps; i++)
		step();
}

REAL void begin(void)
{
	sink++;
}

REAL void end(void)
{
	sink--;
}

static void *worker(void *unused)
{
	for (;;) {
		pthread_barrier_wait(&barrier);
		steps_of_work();
		pthread_barrier_wait(&barrier);
	}
	return unused;
}

static void answer(long value)
{
	printf("%ld\n", value);
	fflush(stdout);
}

static void serve(void);

/** SIGUSR1 comes only from the order to raise it, so anything may be called. */
REAL void on_signal(int number)
{
	if (number != SIGUSR1)
		return;
	answer(0);
	serve(); // until "return"
}

/** Sets a filter that fails the system call @number, or for 0 none. */
static long forbid(unsigned number)
{
	struct sock_filter code[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
				      BPF_JUMP(BPF_JMP | BPF_JEQ, number ? number : -1, 0, 1),
				      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
				      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code });
}

/** Maps @count pieces of code apart from each other, of which the last is kept. */
static long generate(long count)
{
	static const unsigned char return_42[] = { 0xb8, 42, 0, 0, 0, 0xc3 };
	for (long i = 0; i < count; i++) {
		char *code =
			mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
		memcpy(code, return_42, sizeof(return_42));
		mprotect(code, 4096, PROT_READ | PROT_EXEC);
		generated = (int (*)(void))code;
	}
	return 0;
}

/** Makes end() return at once, and leaves no sign of that in the mappings. */
static long patch(void)
{
	void *page = (void *)((long)end & -4096);
	mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
	*(volatile unsigned char *)end = 0xc3;
	return mprotect(page, 4096, PROT_READ | PROT_EXEC);
}

static long work(long count)
{
	steps = count;
	pthread_barrier_wait(&barrier);
	steps_of_work();
	pthread_barrier_wait(&barrier);
	return count;
}

static void *idle(void *unused)
{
	pthread_barrier_wait(&idler_started);
	pause();
	abort();
	return unused;
}

static long start_idlers(long count)
{
	pthread_barrier_init(&idler_started, NULL, (unsigned)count + 1);
	while (count--)
		pthread_create(&(pthread_t){ 0 }, NULL, idle, NULL);
	pthread_barrier_wait(&idler_started);
	return 0;
}

/** Returns the id of a child that waits for a signal, in this program or with @by_exec another. */
static long start_child(long by_exec)
{
	pid_t child = fork();
	if (child)
		return child;
	if (by_exec)
		execlp("sleep", "sleep", "1000", NULL);
	for (;;)
		pause();
}

static long obey(const char *word, long number)
{
#define ON(name, result)             \
	if (strcmp(word, name) == 0) \
	return result
	ON("work", work(number));
	ON("begin", (begin(), 0));
	ON("end", (end(), 0));
	ON("raise", raise((int)number));
	ON("generate", generate(number));
	ON("generated", generated());
	ON("patch", patch());
	ON("descriptors", setrlimit(RLIMIT_NOFILE, &(struct rlimit){ number, number }));
	ON("threads", start_idlers(number));
	ON("child", start_child(number));
	ON("seccomp", forbid((unsigned)number));
	ON("limit", setrlimit(RLIMIT_AS, &(struct rlimit){ number, number }));
	ON("user", setuid((uid_t)number));
	ON("sleep", (answer(0), nanosleep(&(struct timespec){ number }, NULL) ? errno : 0));
	ON("crash", *(volatile int *)number);
	ON("exit", (exit((int)number), 0));
	if (strcmp(word, "trap") == 0) { // which no translation follows
		__asm__ volatile("mov %0, %%gs" : : "r"(0));
		return 0;
	}
	return -1;
}

static void serve(void)
{
	char word[64];
	while (fgets(word, sizeof(word), stdin)) {
		size_t length = strcspn(word, " \n");
		long number = strtol(word + length, NULL, 10);
		word[length] = '\0';
		if (strcmp(word, "return") == 0)
			return;
		answer(obey(word, number));
	}
}

int main(void)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	sigaction(SIGUSR1, &action, NULL);
	sigaction(SIGUSR2, &action, NULL);
	pthread_barrier_init(&barrier, NULL, WORKERS + 1);
	for (int i = 0; i < WORKERS; i++)
		pthread_create(&(pthread_t){ 0 }, NULL, worker, NULL);
	work(0);
	answer(getpid());
	serve();
	return 0;
}
