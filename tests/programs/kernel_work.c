// Work for a guest's kernel, on two CPUs. usage: kernel_work count|switch|cost ROUNDS, or exec
#define _GNU_SOURCE
#include <pthread.h>
#include <ptsight/tracepoint.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MARK 0x600d
#define TURN 100 // numbers in a row on one CPU

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_over = PTHREAD_COND_INITIALIZER;
static long rounds, counter;
static int pipes[2][2];

static void pin(int cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		abort();
}

/** The CPUs take turns at numbered system calls, and end each turn with a point. */
static void *count(void *cpu)
{
	pin((int)(long)cpu);
	pthread_mutex_lock(&lock);
	while (counter < rounds) {
		if (counter / TURN % 2 != (long)cpu) {
			pthread_cond_wait(&turn_over, &lock);
			continue;
		}
		for (int i = 0; i < TURN; i++)
			syscall(SYS_getppid, MARK, counter++);
		PTSIGHT_POINT(turn_over, counter);
		pthread_cond_signal(&turn_over);
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

static void *bounce(void *cpu)
{
	long side = (long)cpu;
	char ball = 0;
	pin((int)side);
	pthread_setname_np(pthread_self(), side ? "pong" : "ping");
	for (long i = 0; i < rounds; i++)
		if (write(pipes[side][1], &ball, 1) != 1 || read(pipes[!side][0], &ball, 1) != 1)
			abort();
	// A thread's last switch may come after its parent has seen it end.
	pthread_setname_np(pthread_self(), "done");
	return NULL;
}

static void in_two_threads(void *(*job)(void *))
{
	pthread_t other;
	pthread_create(&other, NULL, job, (void *)1);
	job(NULL);
	pthread_join(other, NULL);
}

/** Each gives the CPU to the other, so a span of the first holds exactly two switches. */
static void *yield(void *is_second)
{
	for (long i = 0; i < rounds; i++) {
		if (!is_second)
			PTSIGHT_BEGIN(two_switches);
		sched_yield();
		if (!is_second)
			PTSIGHT_END(two_switches);
	}
	return NULL;
}

static void measure(void)
{
	pin(0);
	for (long i = 0; i < rounds; i++) {
		PTSIGHT_BEGIN(one_call);
		syscall(SYS_getppid);
		PTSIGHT_END(one_call);
	}
	// The second thread inherits the CPU and the policy.
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) < 0)
		abort();
	in_two_threads(yield);
}

/** Runs this program again by a name that is too long for an event. */
static void exec_by_long_name(void)
{
	static const char self[] = "/proc/self/exe";
	char path[4090];
	memset(path, '/', sizeof(path));
	memcpy(path + sizeof(path) - sizeof(self), self, sizeof(self));
	execl(path, "kernel_work", "count", "0", NULL);
	abort();
}

int main(int argc, char **argv)
{
	if (argc < 3)
		exec_by_long_name();
	rounds = atol(argv[2]);
	if (pipe(pipes[0]) < 0 || pipe(pipes[1]) < 0)
		return 1;
	if (strcmp(argv[1], "cost") == 0)
		measure();
	else
		in_two_threads(strcmp(argv[1], "count") == 0 ? count : bounce);
	return 0;
}
