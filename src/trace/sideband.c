// Putting sideband in the order of time. Each CPU has a ring of its own, so a fork can come after
// the mappings of its child.
#include <linux/perf_event.h>

#include "trace/parts.h"

static bool take_sample(struct trace *trace, const struct record *record)
{
	struct trace_thread *thread =
		tasks_thread(trace, record->pid, record->tid, record->time_ns);
	if (!thread || !tasks_observe(trace, thread))
		return false;
	if (thread->is_over)
		return true;
	uint64_t time_ns = record->time_ns ? record->time_ns : UINT64_MAX;
	thread->program = thread_program_at(thread, time_ns);
	trace->sideband.sample_view.space = thread->programs.items[thread->program].process->space;
	graph_enter_view(trace->graph, &trace->sideband.sample_view, time_ns);
	return trace->observer.sampled(trace->observer.context, thread,
				       &trace->sideband.sample_view, record);
}

static bool has_copy(const struct sideband_event *event)
{
	return event->kind == RECORD_SAMPLE || event->kind == RECORD_CODE;
}

static bool apply(struct trace *trace, struct sideband_event *event)
{
	AUTO(free) struct record *copy = has_copy(event) ? TAKE(event->copy) : NULL;
	if (copy)
		return event->kind == RECORD_SAMPLE ? take_sample(trace, copy)
						    : code_take_line(trace, copy);
	if (event->kind == RECORD_MAP || event->kind == RECORD_CHANGING)
		return code_apply(trace, event);
	if (event->kind == RECORD_SWITCH)
		return turns_apply(trace, event) && absences_apply(trace, event);
	return tasks_apply(trace, event);
}

static bool add(struct trace *trace, struct sideband_event *event)
{
	event->serial = trace->sideband.count++;
	return trace->setup.is_ordered ? apply(trace, event)
				       : vector_push(&trace->sideband.events, *event);
}

int sideband_queue_record(struct trace *trace, const struct record *record,
			  struct ptsight_error *error)
{
	struct sideband_event event = { record->time_ns, .kind = record->kind, record->pid,
					record->tid };
	if (record->kind == RECORD_MAP || record->kind == RECORD_CHANGING) {
		event.map.start = record->map.start;
		event.map.end = record->map.start + record->map.size;
		int found = record->kind == RECORD_MAP
				    ? code_find_module(trace, record, &event, error)
				    : 1;
		if (found <= 0)
			return found;
	} else if (record->kind == RECORD_EXEC || record->kind == RECORD_NAME) {
		snprintf(event.name, sizeof(event.name), "%s", record->text);
	} else if (record->kind == RECORD_SWITCH) {
		if (!trace->setup.per_cpu)
			return 0;
		event.turn.cpu = record->turn.cpu;
		event.turn.ends = record->turn.ends;
		event.turn.is_preempted = record->turn.is_preempted;
	} else if (record->kind == RECORD_SPACE) {
		event.cr3 = record->cr3;
	} else {
		event.parent.pid = record->parent.pid;
		event.parent.tid = record->parent.tid;
	}
	return add(trace, &event) ? 0 : fail_no_memory(error);
}

/** Takes @copy over. */
static bool add_copy(struct trace *trace, struct record *copy)
{
	if (vector_push(&trace->sideband.events,
			(struct sideband_event){ copy->time_ns, trace->sideband.count++, copy->kind,
						 .copy = copy }))
		return true;
	free(copy);
	return false;
}

bool sideband_queue_sample(struct trace *trace, const struct record *record)
{
	if (record->time_ns <= trace->sideband.round_ns && !(trace->plan.merges && record->time_ns))
		return take_sample(trace, record);
	size_t size = record->sample.branch_count * sizeof(struct perf_branch_entry);
	size_t callers_size = record->sample.caller_count * sizeof(uint64_t);
	struct record *copy = malloc(sizeof(*copy) + size + callers_size);
	if (!copy)
		return false;
	*copy = *record;
	if (callers_size)
		copy->sample.callers =
			memcpy((uint8_t *)(copy + 1) + size, record->sample.callers, callers_size);
	copy->sample.branches = size ? memcpy(copy + 1, record->sample.branches, size) : NULL;
	return add_copy(trace, copy);
}

bool sideband_queue_line(struct trace *trace, const struct record *record)
{
	if (trace->setup.is_ordered)
		return code_take_line(trace, record);
	struct record *copy = malloc(sizeof(*copy) + record->size);
	if (!copy)
		return false;
	*copy = *record;
	copy->bytes = memcpy(copy + 1, record->bytes, record->size);
	return add_copy(trace, copy);
}

static int compare_events(const void *one, const void *other)
{
	const struct sideband_event *a = one, *b = other;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->serial, b->serial);
}

bool sideband_queue_end_round(struct trace *trace, uint64_t time_ns)
{
	trace->sideband.round_ns = MAX(trace->sideband.round_ns, time_ns);
	// A file's samples come after all its sideband, and have their rounds anew.
	uint64_t until_ns = trace->plan.merges ? time_ns : trace->sideband.round_ns;
	vector_sort(&trace->sideband.events, compare_events);
	size_t count = vector_upper_bound(&trace->sideband.events, time_ns, until_ns);
	bool applied = true;
	for (size_t i = 0; i < count; i++)
		applied &= apply(trace, &trace->sideband.events.items[i]);
	trace->sideband.events.count -= count;
	if (count)
		memmove(trace->sideband.events.items, trace->sideband.events.items + count,
			trace->sideband.events.count * sizeof(struct sideband_event));
	if (until_ns == UINT64_MAX)
		sideband_queue_fini(trace);
	return applied;
}

void sideband_queue_fini(struct trace *trace)
{
	vector_each(event, &trace->sideband.events)
		if (has_copy(event))
			free(event->copy);
	vector_fini(&trace->sideband.events);
}
