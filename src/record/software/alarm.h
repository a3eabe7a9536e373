// A thread under ptrace waits for its tracer, even for one that SIGSTOP has stopped. So while the
// recorder holds any, the kernel is set to continue it.
#pragma once

#include <stdbool.h>
#include <time.h>

/** All zeros is off. */
struct alarm {
	timer_t timer;
	bool exists, is_set;
};

/** Has SIGCONT come in a second, unless it is set again or cleared by then. */
void alarm_set(struct alarm *alarm);
void alarm_clear(struct alarm *alarm);
void alarm_fini(struct alarm *alarm);
