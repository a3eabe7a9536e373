// Four threads take turns under a ticket lock, and number their turns in a point and an event.
#include <pthread.h>
#include <ptsight/tracepoint.h>
#include <sched.h>
#include <stdlib.h>

#define THREADS 4

static unsigned tickets, serving;
static long rounds;

static __attribute__((noinline)) void take_turn(long thread, long turn)
{
	const char *names[] = { "north", "east", "south", "west" };
	const int16_t around[] = { (int16_t)(turn - 1), (int16_t)(turn + 1) };
	PTSIGHT_POINT(turn, turn, thread, -turn, ~0ul);
	PTSIGHT_EVENT(told, PTSIGHT_U32(turn, turn), PTSIGHT_STRING(name, names[thread]),
		      PTSIGHT_ARRAY(around, i16, around, turn % 3));
}

static void *work(void *thread)
{
	PTSIGHT_BEGIN(work);
	for (long round = 0; round < rounds; round++) {
		unsigned ticket = __atomic_fetch_add(&tickets, 1, __ATOMIC_RELAXED);
		while (__atomic_load_n(&serving, __ATOMIC_ACQUIRE) != ticket)
			sched_yield();
		take_turn((long)thread, ticket);
		__atomic_store_n(&serving, ticket + 1, __ATOMIC_RELEASE);
	}
	PTSIGHT_END(work);
	return NULL;
}

int main(int argc, char **argv)
{
	static pthread_t threads[THREADS];
	rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	PTSIGHT_POINT(started);
	for (long i = 1; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, (void *)i);
	work(NULL);
	for (long i = 1; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
