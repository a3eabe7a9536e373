// Ten thousand threads over a run, a hundred at a time.
// large: its threads are many
// build: cc -O1 -pthread {src} -o {out}
// edge: worker work 30000
// threads: 10001
#include "case.h"
#include <pthread.h>

REAL void work(void)
{
	sink++;
}

REAL void *worker(void *unused)
{
	for (int i = 0; i < 3; i++)
		work();
	return unused;
}

int main(void)
{
	for (int round = 0; round < 100; round++) {
		pthread_t threads[100];
		for (int i = 0; i < 100; i++)
			if (pthread_create(&threads[i], NULL, worker, NULL))
				return 1;
		for (int i = 0; i < 100; i++)
			pthread_join(threads[i], NULL);
	}
}
