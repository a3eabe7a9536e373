// Reading the time stamp counter and the kernel's clock together.
#include "record/software/tsc.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/vector.h"

#define TRIES 4 // any one may be interrupted
#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"

static uint64_t read_tsc(void)
{
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

struct tsc_reading tsc_read_both(struct trace_clock clock)
{
	struct tsc_reading best = { 0 };
	uint64_t narrowest = UINT64_MAX;
	for (int i = 0; i < TRIES; i++) {
		uint64_t before = read_tsc();
		uint64_t time_ns = clock.now_ns ? clock.now_ns(clock.context) : monotonic_ns();
		uint64_t width = read_tsc() - before;
		if (width <= narrowest) {
			narrowest = width;
			best = (struct tsc_reading){ before + width / 2, time_ns };
		}
	}
	return best;
}

void tsc_scale_update(struct tsc_scale *scale)
{
	scale->latest = tsc_read_both((struct trace_clock){ 0 });
	if (!scale->first.time_ns)
		scale->first = scale->latest;
	unsigned __int128 elapsed_ns = scale->latest.time_ns - scale->first.time_ns;
	if (scale->latest.tsc > scale->first.tsc)
		scale->ns_per_tick = (int64_t)((elapsed_ns << TSC_RATE_SHIFT) /
					       (scale->latest.tsc - scale->first.tsc));
}

/** Does what log_time() in the runtime emits, and then as much as a call or a return adds. */
static ALWAYS_INLINE void log_timed_branch(volatile uint64_t *log, volatile uint64_t *spills)
{
	spills[0] = spills[1] = 0;
	log[2] = __builtin_ia32_rdtsc();
	log[0] = spills[0];
	log[1] = spills[1];
	spills[0] = spills[1] = log[3] = log[4] = (uintptr_t)log;
	log[5] = spills[0] + spills[1];
}

uint64_t tsc_measure_cost_ps(void)
{
	enum {
		ROUNDS = 15,
		BRANCHES = 1000,
		ENTRY_WORDS = 6,
		ENTRIES = 64
	};
	uint64_t costs_ps[ROUNDS], log[ENTRIES][ENTRY_WORDS], spills[2];
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start_ns = monotonic_ns();
		for (int i = 0; i < BRANCHES; i++)
			log_timed_branch(log[i % ENTRIES], spills);
		costs_ps[round] = (monotonic_ns() - start_ns) * PS_PER_NS / BRANCHES;
	}
	qsort_r(costs_ps, ROUNDS, sizeof(*costs_ps), compare_numbers_at, NULL);
	return costs_ps[ROUNDS / 2];
}

enum clock_source tsc_find_clock_source(void)
{
	char name[64] = "";
	AUTO(fd) int fd = open(CLOCK_SOURCE, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, name, sizeof(name) - 1) <= 0 || strstr(name, "kvm-clock"))
		return CLOCK_SOURCE_UNSURE;
	return strstr(name, "tsc") ? CLOCK_SOURCE_TSC : CLOCK_SOURCE_OTHER;
}
