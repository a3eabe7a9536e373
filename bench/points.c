// Times a loop with a tracepoint of two integers: ptsight's, LTTng-UST's, or none.
// It prints the nanoseconds of one turn.
#if defined(WITH_LTTNG)
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "points_lttng.h"
#define POINT(a, b) lttng_ust_tracepoint(bench, point, a, b)
#else
#include <ptsight/tracepoint.h>
#define POINT(a, b) PTSIGHT_POINT(point, a, b)
#endif

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
	long turns = argc > 1 ? strtol(argv[1], NULL, 10) : 1, sum = 0;
	double start = now_ns();
	for (long turn = 0; turn < turns; turn++) {
		sum += turn;
		__asm__ volatile("" : "+r"(sum));
		POINT(turn, sum);
	}
	printf("%.3f\n", (now_ns() - start) / (double)turns);
	return 0;
}
