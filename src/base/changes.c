// Changes arrive nearly in the order of time, so inserting one moves few others.
#include "base/changes.h"

#include "base/macros.h"

bool changes_add(struct changes *changes, struct range_change change)
{
	size_t at = vector_upper_bound(&changes->by_time, time_ns, change.time_ns);
	return vector_push(&changes->by_arrival, change) &&
	       vector_insert(&changes->by_time, at, change);
}

void changes_follow(const struct changes *changes, struct change_cursor *cursor, uint64_t time_ns,
		    void (*visit)(void *context, const struct range_change *change), void *context)
{
	for (; cursor->arrived < changes->by_arrival.count; cursor->arrived++)
		visit(context, &changes->by_arrival.items[cursor->arrived]);
	if (time_ns == cursor->time_ns)
		return;
	uint64_t from_ns = MIN(time_ns, cursor->time_ns), until_ns = MAX(time_ns, cursor->time_ns);
	for (size_t i = vector_upper_bound(&changes->by_time, time_ns, from_ns);
	     i < changes->by_time.count && changes->by_time.items[i].time_ns <= until_ns; i++)
		visit(context, &changes->by_time.items[i]);
	cursor->time_ns = time_ns;
}

void changes_fini(struct changes *changes)
{
	vector_fini(&changes->by_arrival);
	vector_fini(&changes->by_time);
}
