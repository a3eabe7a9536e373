// A POSIX timer. SIGCONT continues a process as it is sent, even if it is blocked or ignored.
#include "record/software/alarm.h"

#include <signal.h>

void alarm_set(struct alarm *alarm)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT };
	alarm->exists = alarm->exists || timer_create(CLOCK_MONOTONIC, &event, &alarm->timer) == 0;
	alarm->is_set = alarm->exists &&
			timer_settime(alarm->timer, 0, &(struct itimerspec){ .it_value.tv_sec = 1 },
				      NULL) == 0;
}

void alarm_clear(struct alarm *alarm)
{
	if (alarm->is_set)
		timer_settime(alarm->timer, 0, &(struct itimerspec){ 0 }, NULL);
	alarm->is_set = false;
}

void alarm_fini(struct alarm *alarm)
{
	if (alarm->exists)
		timer_delete(alarm->timer);
	*alarm = (struct alarm){ 0 };
}
