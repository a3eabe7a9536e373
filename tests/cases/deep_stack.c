// A stack a million deep is followed all the way down and back.
// large: its stack is deep
// build: cc -O1 -pthread {src} -o {out}
// calls: descend 1000001
// stack: worker after
// depth: 256
#include "case.h"
#include <pthread.h>

REAL void after(void)
{
	sink++;
}

REAL void descend(int n)
{
	if (n)
		descend(n - 1);
	sink++;
}

REAL void *worker(void *unused)
{
	descend(1000000);
	after();
	return unused;
}

int main(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 << 20);
	return pthread_create(&thread, &attributes, worker, NULL) || pthread_join(thread, NULL);
}
