// Tracepoints of every kind. It is valid C and C++. usage: traced JOB [THREADS ROUNDS]
#include <pthread.h>
#include <ptsight/tracepoint.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long rounds, counter;

__attribute__((noinline)) void open_file(const char *path)
{
	const short samples[] = { -1, 2, 3 };
	PTSIGHT_BEGIN(request, 7);
	PTSIGHT_EVENT(opened, PTSIGHT_I8(small, -2), PTSIGHT_STRING(path, path),
		      PTSIGHT_ARRAY(samples, i16, samples, 3), PTSIGHT_DOUBLE(ratio, 0.5),
		      PTSIGHT_HEX(address, (void *)0x1000), PTSIGHT_U32(last, 4000000000u));
	PTSIGHT_END(request);
}

static void use_each_kind(void)
{
	static char large[PTSIGHT_MAX_PAYLOAD_BYTES + 1];
	volatile double kept = 1.5;
	double in_a_register = kept * 2;
	PTSIGHT_POINT(none);
	PTSIGHT_POINT(four, -1, UINT64_MAX, (char)'a', 1L << 40);
	open_file("/tmp/a \"b\"\033");
	open_file(NULL);
	memset(large, 'x', sizeof(large) - 1);
	PTSIGHT_EVENT(numbers, PTSIGHT_I8(small, -2), PTSIGHT_DOUBLE(ratio, 0.5),
		      PTSIGHT_U32(large, 4000000000u), PTSIGHT_I16(last, -300));
	PTSIGHT_EVENT(large, PTSIGHT_STRING(text, large + 1));
	PTSIGHT_EVENT(large, PTSIGHT_STRING(text, large));
	printf("kept %.1f\n", in_a_register);
}

static void *count(void *thread)
{
	for (long round = 0; round < rounds; round++) {
		pthread_mutex_lock(&lock);
		PTSIGHT_POINT(counted, counter++, (long)thread, round);
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

static void count_in_threads(long threads)
{
	pthread_t *all = (pthread_t *)calloc(threads, sizeof(*all));
	for (long i = 0; i < threads; i++)
		pthread_create(&all[i], NULL, count, (void *)i);
	for (long i = 0; i < threads; i++)
		pthread_join(all[i], NULL);
	free(all);
}

static volatile long ticks;

static void on_tick(int number)
{
	PTSIGHT_EVENT(tick, PTSIGHT_I64(number, ticks), PTSIGHT_I32(signal, number));
	ticks = ticks + 1;
}

static void count_under_signals(void)
{
	signal(SIGALRM, on_tick);
	ualarm(50, 50);
	count(NULL);
	ualarm(0, 0);
	signal(SIGALRM, SIG_IGN);
	printf("%ld ticks\n", ticks);
}

static void start_children(const char *self)
{
	PTSIGHT_POINT(parent, getpid());
	if (fork() == 0) {
		PTSIGHT_POINT(child, getpid());
		execl(self, self, "threads", "1", "3", NULL);
	}
	wait(NULL);
	PTSIGHT_POINT(parent, getpid());
}

int main(int argc, char **argv)
{
	const char *job = argc > 1 ? argv[1] : "kinds";
	rounds = argc > 3 ? atol(argv[3]) : 0;
	if (!strcmp(job, "threads"))
		count_in_threads(argc > 2 ? atol(argv[2]) : 1);
	else if (!strcmp(job, "signals"))
		count_under_signals();
	else if (!strcmp(job, "children"))
		start_children(argv[0]);
	else
		use_each_kind();
	return 0;
}
