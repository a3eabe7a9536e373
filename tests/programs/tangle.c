// Much work of every kind that bears on a call stack, from a seed. usage: tangle SEED ROUNDS THREADS
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OWN __attribute__((noinline))

static long rounds;
static __thread unsigned long state;
static __thread jmp_buf *escape;
static volatile long sink;

static unsigned pick(unsigned count)
{
	state = state * 6364136223846793005u + 1442695040888963407u;
	return (state >> 33) % count;
}

long descend(int depth);

OWN long leaf(int depth)
{
	for (int turns = pick(20); turns--;)
		sink += depth;
	return depth;
}

OWN long by_tail(int depth)
{
	return pick(2) ? leaf(depth) : descend(depth - 1);
}

OWN long by_library(int depth)
{
	static const char *volatile text = "some text";
	return (long)strlen(text) + descend(depth - 1);
}

OWN long twice(int depth)
{
	return descend(depth - 1) * 3 + descend(depth / 4);
}

OWN void on_signal(int number)
{
	sink += leaf(number);
}

OWN long rarely(int depth)
{
	unsigned choice = pick(400);
	if (choice == 0)
		longjmp(*escape, 1);
	if (choice == 1)
		raise(SIGUSR1);
	if (choice < 8)
		getppid();
	return 1 + descend(choice == 9 ? 90 : depth - 1);
}

OWN long descend(int depth)
{
	static long (*const ways[])(int) = { by_tail, by_library, twice, rarely };
	return depth > 0 ? ways[pick(depth > 12 ? 1 : 4) + (depth > 12)](depth) : leaf(depth);
}

static void *work(void *seed)
{
	jmp_buf here;
	state = (unsigned long)seed;
	escape = &here;
	for (volatile long round = 0; round < rounds; round++)
		if (!setjmp(here))
			sink += descend(10);
	escape = NULL;
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[8];
	long count = argc == 4 ? atol(argv[3]) : 0;
	rounds = count ? atol(argv[2]) : 0;
	signal(SIGUSR1, on_signal);
	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, (void *)(atol(argv[1]) + i));
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
