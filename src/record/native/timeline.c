// Only the latest knots are kept: an event that is older has been held up for seconds in mid-write.
#include "record/native/timeline.h"

#define MAX_KNOTS 65536

bool timeline_extend(struct timeline *timeline)
{
	struct tsc_reading now = tsc_read_both(timeline->clock);
	if (timeline->knots.count == MAX_KNOTS) {
		vector_drop(&timeline->knots, MAX_KNOTS / 2);
		timeline->recent = 0;
	}
	if (timeline->knots.count) {
		struct knot *last = vector_last(&timeline->knots);
		if (now.tsc <= last->tsc || now.time_ns <= last->time_ns)
			return true;
		last->ns_per_tick = (uint64_t)(((unsigned __int128)(now.time_ns - last->time_ns)
						<< TSC_RATE_SHIFT) /
					       (now.tsc - last->tsc));
	}
	return vector_push(&timeline->knots, (struct knot){ now.tsc, now.time_ns });
}

const struct knot *timeline_find(struct timeline *timeline, uint64_t tsc)
{
	size_t count = vector_upper_bound(&timeline->knots, tsc, tsc);
	timeline->recent = count - (count > 0);
	return &timeline->knots.items[timeline->recent];
}
