// usage: busy_threads THREADS STEPS [BATCHES]
// Each thread makes so many direct and indirect calls. A batch of threads runs at a time.
#include "case.h"
#include <pthread.h>
#include <stdlib.h>

static long steps;

REAL long even(long value)
{
	return value / 2;
}
REAL long odd(long value)
{
	return 3 * value + 1;
}

REAL void *work(void *unused)
{
	(void)unused;
	long (*volatile ways[])(long) = { even, odd }, value = 27;
	for (long i = 0; i < steps; i++)
		value = value == 1 ? even(2 * i + 4) : ways[value & 1](value);
	return (void *)value;
}

int main(int argc, char **argv)
{
	long count = strtol(argv[1], NULL, 10), batches = argc > 3 ? strtol(argv[3], NULL, 10) : 1;
	pthread_t threads[count];
	steps = strtol(argv[2], NULL, 10);
	while (batches--) {
		for (long i = 0; i < count; i++)
			pthread_create(&threads[i], NULL, work, NULL);
		for (long i = 0; i < count; i++)
			pthread_join(threads[i], NULL);
	}
}
