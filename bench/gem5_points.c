// Prints the cycles that gem5 takes for a round of each loop, without a tracepoint and with each.
#include <ptsight/tracepoint.h>
#include <stdio.h>
#include <x86intrin.h>

#define ROUNDS 1000

// In the first loop each step waits for the last, which leaves an O3 core idle; in the second none.
#define CHAINED (a = a * 5 + i, b ^= a >> 3, c += b, a ^= c)
#define PARALLEL (a += i, b ^= i, c -= i)

#define LOOP(function, arithmetic, ...)                                   \
	static __attribute__((noinline, aligned(64))) void function(void) \
	{                                                                 \
		uint64_t a = 1, b = 2, c = 3;                             \
		for (uint64_t i = 0; i < ROUNDS; i++) {                   \
			arithmetic;                                       \
			__asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c)); \
			__VA_ARGS__;                                      \
		}                                                         \
	}

#define LOOPS(name, ...)                           \
	LOOP(chained_##name, CHAINED, __VA_ARGS__) \
	LOOP(parallel_##name, PARALLEL, __VA_ARGS__)

LOOPS(bare, )
LOOPS(empty, PTSIGHT_POINT(empty))
LOOPS(point, PTSIGHT_POINT(point, i, a, b, c))
LOOPS(computed, PTSIGHT_POINT(computed, i + 1, a + 1, b + 1, c + 1))
LOOPS(event, PTSIGHT_EVENT(event, PTSIGHT_U64(i, i), PTSIGHT_U64(a, a), PTSIGHT_U64(b, b),
			   PTSIGHT_U64(c, c)))

/** gem5's TSC counts the core's cycles, and CPUID waits for all that came before. */
static uint64_t cycles(void)
{
	uint32_t leaf = 0;
	__asm__ volatile("cpuid" : "+a"(leaf) : : "rbx", "rcx", "rdx", "memory");
	return __rdtsc();
}

static double measure(void (*loop)(void))
{
	loop(); // warms the caches and the predictor
	uint64_t start = cycles();
	loop();
	return (double)(cycles() - start) / ROUNDS;
}

#define REPORT(name) printf(#name " %f %f\n", measure(chained_##name), measure(parallel_##name))

int main(void)
{
	printf("rounds %d\n", ROUNDS);
	REPORT(bare);
	REPORT(empty);
	REPORT(point);
	REPORT(computed);
	REPORT(event);
	return 0;
}
