// Reading the clock through the vdso, for as long as the program leaves that usable.
#include "clock.h"

#include <linux/time.h>
#include <linux/time_types.h>

#include "native.h"

#define READING_US 2000 // after which no other thread is still in the vdso for us

typedef int clock_reader(int clock, struct __kernel_timespec *now);

bool clock_lacks_tsc;
int64_t clock_offset_ns;

static clock_reader *_Atomic vdso_clock;

void clock_init(const struct boot *boot)
{
	vdso_clock = (clock_reader *)boot->clock_gettime;
	clock_lacks_tsc = boot->legacy.lacks_tsc;
	clock_offset_ns = boot->clock_offset_ns;
}

void clock_leave_vdso(void)
{
	if (atomic_exchange(&vdso_clock, NULL) && !thread_is_alone())
		system_sleep(READING_US);
}

bool clock_uses_vdso(void)
{
	return vdso_clock && !clock_lacks_tsc;
}

static struct __kernel_timespec read_clock(int clock)
{
	struct __kernel_timespec now = { 0 };
	clock_reader *reader = vdso_clock;
	if (reader && !clock_lacks_tsc)
		reader(clock, &now);
	else
		sys(clock_gettime, clock, &now);
	return now;
}

uint64_t clock_now_ns(void)
{
	struct __kernel_timespec now = read_clock(CLOCK_MONOTONIC);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)(now.tv_nsec - clock_offset_ns);
}

uint64_t clock_date_seconds(void)
{
	return (uint64_t)read_clock(CLOCK_REALTIME).tv_sec;
}

uint64_t clock_next_ns(void)
{
	atomic_thread_fence(memory_order_seq_cst);
	uint64_t before = clock_now_ns();
	uint64_t now = before;
	while (now == before)
		now = clock_now_ns();
	return now;
}
