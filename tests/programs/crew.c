// Three threads with work of their own, each of which fills several periods between PSBs.
#include "case.h"
#include <pthread.h>

REAL void saw(void)
{
	sink++;
}

REAL void plane(void)
{
	sink += 2;
}

REAL void sand(void)
{
	sink += 3;
}

REAL void *work(void *tool)
{
	void (*volatile use)(void) = tool;
	for (int i = 0; i < 12000; i++)
		use();
	return 0;
}

int main(void)
{
	pthread_t first, second;
	pthread_create(&first, 0, work, saw);
	pthread_create(&second, 0, work, plane);
	work(sand);
	return pthread_join(first, 0) || pthread_join(second, 0);
}
