// Ways to be slow that instructions do not show. The argument names one.
#define _GNU_SOURCE
#include "asleep.h"
#include "case.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MIB (1L << 20)
#define POOL_THREADS 12

static pthread_mutex_t account_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static long nap_ms = 100;

static long clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

/** Runs @step until the thread has had @ms more of a CPU, and returns how much it really had. */
static long for_cpu_ms(long ms, void (*step)(void))
{
	long start = clock_ns(CLOCK_THREAD_CPUTIME_ID), spent;
	while ((spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) < ms * 1000000)
		step();
	return spent;
}

/** Prints one of the program's own readings, for a test to compare with. */
static void tell(const char *name, long ns)
{
	printf("%s %ld\n", name, ns);
}

/** On any CPU it runs many times more instructions in a second than the others do. */
REAL void count_up(void)
{
	for (long i = 0; i < 300000; i++) {
		__asm__ volatile(".rept 24\n nop\n .endr");
		sink = i;
	}
}

REAL void copy_bytes(void)
{
	static char from[4 * MIB], to[4 * MIB];
	void *source = from, *target = to;
	long size = sizeof(from);
	__asm__ volatile("rep movsb" : "+S"(source), "+D"(target), "+c"(size) : : "memory");
}

REAL void divide(void)
{
	unsigned long value = 7;
	for (int i = 0; i < 100000; i++)
		value = (~0ul - value) / (value | 3); // the slow line
	sink = (long)value;
}

REAL void read_zeros(void)
{
	static char block[MIB];
	static int fd;
	fd = fd ? fd : open("/dev/zero", O_RDONLY);
	sink += read(fd, block, sizeof(block));
}

REAL void ask_often(void)
{
	for (int i = 0; i < 1000; i++)
		sink += getppid();
}

REAL void touch_pages(void)
{
	char *pages = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (long at = 0; at < MIB; at += 4096)
		pages[at] = 1;
	munmap(pages, MIB);
}

REAL void divide_briefly(void)
{
	unsigned long value = 7;
	for (int i = 0; i < 1000; i++)
		value = (~0ul - value) / (value | 3);
	sink = (long)value;
}

/** Two functions do the same work, one of them a few microseconds at a time. */
static void between_calls(void)
{
	for (int i = 0; i < 100000; i++) {
		divide_briefly();
		sink += getppid();
	}
	for (int i = 0; i < 1000; i++)
		divide();
}

static void stalls(void)
{
	for_cpu_ms(60, count_up);
	long copying = for_cpu_ms(240, copy_bytes);
	for_cpu_ms(120, divide);
	tell("copy_bytes", copying);
}

static void kernel(void)
{
	for_cpu_ms(100, count_up);
	for_cpu_ms(100, read_zeros);
	for_cpu_ms(100, ask_often);
	for_cpu_ms(100, touch_pages);
	tell("cpu", clock_ns(CLOCK_PROCESS_CPUTIME_ID));
}

/** Each of these prints how long it really took. */
#define TIMED(call)                                                \
	do {                                                       \
		long start = clock_ns(CLOCK_MONOTONIC);            \
		call;                                              \
		tell(__func__, clock_ns(CLOCK_MONOTONIC) - start); \
	} while (0)

REAL void *hold_account(void *unused)
{
	pthread_mutex_lock(&account_lock);
	pthread_barrier_wait(&barrier);
	await_syscall(&(pid_t){ getpid() }, SYS_futex, &account_lock, sizeof(account_lock));
	usleep(2000 * nap_ms);
	pthread_mutex_unlock(&account_lock);
	return unused;
}

REAL void take_account(void)
{
	TIMED(pthread_mutex_lock(&account_lock));
}

REAL void nap_thrice(void)
{
	TIMED(for (int i = 0; i < 3; i++) usleep(1000 * nap_ms));
}

REAL void poll_nothing(void)
{
	TIMED(poll(NULL, 0, nap_ms));
}

/** It waits for a condition, or if it has one, on a descriptor. */
struct worker {
	int fd;
	volatile pid_t tid;
};

REAL void *await_work(void *context)
{
	static pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER;
	struct worker *worker = context;
	char byte;
	worker->tid = gettid();
	if (worker->fd)
		return (void *)read(worker->fd, &byte, 1);
	pthread_mutex_lock(&queue);
	for (;;)
		pthread_cond_wait(&has_work, &queue);
}

static long process_age_ms(void)
{
	FILE *stat = fopen("/proc/self/stat", "r");
	long ticks = 0;
	for (int field = 1; field < 22; field++)
		sink = fscanf(stat, "%*s");
	sink = fscanf(stat, "%ld", &ticks);
	fclose(stat);
	return clock_ns(CLOCK_BOOTTIME) / 1000000 - ticks * 1000 / sysconf(_SC_CLK_TCK);
}

/** The pool waits for six naps. None is shorter than the start took, so the run is mostly those. */
static void waits(void)
{
	static struct worker pool[POOL_THREADS];
	int ends[2];
	pthread_t thread;
	sink = pipe(ends);
	for (int i = 0; i < POOL_THREADS; i++) {
		pool[i].fd = i % 2 ? ends[0] : 0;
		pthread_create(&thread, NULL, await_work, &pool[i]);
		await_syscall(&pool[i].tid, i % 2 ? SYS_read : SYS_futex, i % 2 ? NULL : &has_work,
			      sizeof(has_work));
	}
	long age_ms = process_age_ms();
	nap_ms = age_ms > nap_ms ? age_ms : nap_ms;
	tell("nap", nap_ms * 1000000);
	tell("pool_asleep_at", clock_ns(CLOCK_MONOTONIC));
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, hold_account, NULL);
	pthread_barrier_wait(&barrier);
	take_account();
	nap_thrice();
	poll_nothing();
}

/** No thread begins before all can, so each has to share the CPU with the rest. */
REAL void *work_alone(void *unused)
{
	static _Atomic int started;
	for (started++; started < 4;)
		divide();
	for_cpu_ms(80, divide);
	return unused;
}

static void crowd(void)
{
	cpu_set_t one;
	pthread_t threads[4];
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	for (int i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, work_alone, NULL);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
	tell("cpu", clock_ns(CLOCK_PROCESS_CPUTIME_ID));
}

static int count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

/** Makes system calls that any signal would cut short, each just after code that is sampled. */
REAL void *notice_signals(void *unused)
{
	static char block[4 * MIB];
	int poller = epoll_create1(0), zeros = open("/dev/zero", O_RDONLY);
	long noticed = 0;
	sigset_t all, pending;
	sigfillset(&all);
	for (int round = 0; round < 1500; round++) {
		for (long i = 0; i < 997L * (round % 64); i++)
			sink = i;
		struct timespec moment = { 0, 20000 };
		if (round % 4 == 0)
			noticed += nanosleep(&moment, NULL) != 0;
		else if (round % 4 == 1)
			noticed += sigtimedwait(&all, NULL, &moment) != -1 || errno != EAGAIN;
		else if (round % 4 == 2)
			noticed += read(zeros, block, sizeof(block)) != sizeof(block);
		else
			noticed += epoll_wait(poller, &(struct epoll_event){ 0 }, 1,
					      round % 64 == 3) != 0;
		noticed += sigpending(&pending) != 0 || !sigisemptyset(&pending);
	}
	printf("noticed %ld\n", noticed);
	return unused;
}

static void unaware(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, notice_signals, NULL);
	notice_signals(NULL);
	pthread_join(thread, NULL);
	printf("%d descriptors\n", count_descriptors());
}

static volatile sig_atomic_t handled;

static void count_signal(int number)
{
	handled += number == SIGSEGV;
}

/** It has no branch to log, so the only SIGSEGVs of the recorder's are samples. */
static void *spin(void *unused)
{
	for (;;)
		sink++;
	return unused;
}

/** The sampler's signal has the same number, and two that are pending become one. */
static void sent_faults(void)
{
	pthread_t thread;
	signal(SIGSEGV, count_signal);
	pthread_create(&thread, NULL, spin, NULL);
	for (int sent = 1; sent <= 1000; sent++) {
		pthread_kill(thread, SIGSEGV);
		for (int tries = 0; handled < sent && tries < 50000; tries++)
			usleep(100);
		if (handled != sent)
			exit(1);
	}
}

static void *run_true(void *unused)
{
	usleep(3000);
	execl("/bin/true", "true", NULL);
	return unused;
}

/** The new program gets the id of a thread that was being sampled. */
static void exec_beside(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, run_true, NULL);
	spin(NULL);
}

static void confined(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrusage, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 5, rules }))
		exit(1);
	for (int i = 0; i < 400; i++)
		divide();
	nap_thrice();
}

REAL long descend(long depth)
{
	if (depth % 2048 == 0)
		divide();
	long below = depth ? descend(depth - 1) : 0;
	sink = below;
	return below + 1;
}

static void deep(void)
{
	for (int i = 0; i < 4; i++)
		descend(100000);
}

REAL void hang_on_input(void)
{
	char byte;
	sink += read(STDIN_FILENO, &byte, 1);
}

static void hang(void)
{
	puts("ready");
	fflush(stdout);
	hang_on_input();
}

int main(int argc, char **argv)
{
#define CASE(name)                                   \
	if (argc > 1 && strcmp(argv[1], #name) == 0) \
	name()
	CASE(stalls);
	CASE(between_calls);
	CASE(kernel);
	CASE(waits);
	CASE(crowd);
	CASE(unaware);
	CASE(sent_faults);
	CASE(exec_beside);
	CASE(confined);
	CASE(deep);
	CASE(hang);
	return 0;
}
