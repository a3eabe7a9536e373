// The times between a thread's turns on CPUs, from the switch records of a hardware trace.
#include "trace/parts.h"

struct absences {
	VECTOR(struct absence) all; // from `first` on; the last has no end while it lasts
	size_t first;
	uint64_t turn_start_ns; // of the thread's latest turn, or 0
};

bool absences_apply(struct trace *trace, const struct sideband_event *event)
{
	if (!trace->observer.absent || !event->tid || event->tid == NO_THREAD)
		return true;
	struct absences *list = map_ensure_object(&trace->absences, event->tid, sizeof(*list));
	if (!list)
		return false;
	bool is_absent = list->all.count && !vector_last(&list->all)->end_ns;
	if (!event->turn.ends) {
		if (is_absent) {
			struct absence *last = vector_last(&list->all);
			last->end_ns = MAX(event->time_ns, last->start_ns);
		}
		list->turn_start_ns = event->time_ns;
		return true;
	}
	list->all.count -= is_absent; // the start of this turn was lost
	uint64_t turn_ns =
		list->turn_start_ns ? event->time_ns - MIN(list->turn_start_ns, event->time_ns) : 0;
	list->turn_start_ns = 0;
	return vector_push(&list->all,
			   (struct absence){ event->time_ns, .turn_ns = turn_ns,
					     .is_preempted = event->turn.is_preempted });
}

bool absences_report(struct trace *trace, struct trace_thread *thread, struct departure left,
		     uint64_t time_ns)
{
	struct absences *list = map_get(&trace->absences, thread->tid);
	for (; list && list->first < list->all.count; list->first++) {
		struct absence absence = list->all.items[list->first];
		if (!absence.end_ns || absence.end_ns > time_ns)
			break;
		// Not every recording marks a preemption, but an interrupt in user code is the
		// likeliest cause. A wait for a page looks the same, and is not counted as one.
		absence.is_preempted |=
			left.kind == LEFT_INTERRUPTED && !is_kernel_address(left.vaddr);
		if (left.kind != LEFT_UNSEEN && !trace->observer.absent(thread, &absence))
			return false;
	}
	if (list && list->first == list->all.count)
		list->first = list->all.count = 0;
	return true;
}

void absences_fini(struct trace *trace)
{
	map_each(entry, &trace->absences) {
		if (entry->pointer)
			vector_fini(&((struct absences *)entry->pointer)->all);
		free(entry->pointer);
	}
	map_fini(&trace->absences);
}
