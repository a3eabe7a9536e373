// Threads, timer signals, rewritten code and library loading at once. Its argument seeds the mix,
// and it prints how often it called each counted function.
#define _GNU_SOURCE
#include "case.h"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

#define THREADS 4
#define STEPS 20000

static _Atomic long counts[4];
static unsigned char *code;

REAL void first(void)
{
	counts[0]++;
}
REAL void second(void)
{
	counts[1]++;
}
REAL void plain(void)
{
	counts[2]++;
}
REAL void on_tick(int number)
{
	counts[3] += number > 0;
}

// An aligned "jmp rel8" to one of two tail jumps. Others run it while its target is rewritten.
static void write_stub(unsigned char *at)
{
	void (*targets[])(void) = { first, second };
	at[0] = 0xeb, at[1] = 14;
	for (int i = 0; i < 2; i++) {
		unsigned char *jump = at + 16 + 16 * i;
		jump[0] = 0x48, jump[1] = 0xb8, jump[10] = 0xff, jump[11] = 0xe0;
		memcpy(jump + 2, &targets[i], 8);
	}
}

static void *worker(void *argument)
{
	unsigned seed = (unsigned)(long)argument;
	for (int step = 0; step < STEPS; step++) {
		int pick = rand_r(&seed) % 10000;
		unsigned char *stub = code + rand_r(&seed) % 8 * 64;
		if (pick < 100)
			*(volatile unsigned char *)(stub + 1) = pick % 2 ? 14 : 30;
		else if (pick == 100)
			dlclose(dlopen("libm.so.6", RTLD_NOW));
		else if (pick < 5000)
			((void (*)(void))stub)();
		else
			plain();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	long seed = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		    0);
	for (int i = 0; i < 8; i++)
		write_stub(code + i * 64);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_tick, .sa_flags = SA_RESTART },
		  NULL);
	struct timeval period = { 0, 60 + seed % 200 };
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);

	pthread_t threads[THREADS];
	for (long i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, worker, (void *)(seed * THREADS + i));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	signal(SIGALRM, SIG_IGN);
	printf("%ld %ld %ld %ld\n", counts[0], counts[1], counts[2], counts[3]);
}
