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
	trace->sample_view.space = thread->programs.items[thread->program].process->space;
	graph_enter_view(trace->graph, &trace->sample_view, time_ns);
	return trace->observer.sampled(trace->observer.context, thread, &trace->sample_view,
				       record);
}

static bool has_copy(const struct news *news)
{
	return news->kind == RECORD_SAMPLE || news->kind == RECORD_CODE;
}

static bool apply(struct trace *trace, struct news *news)
{
	AUTO(free) struct record *copy = has_copy(news) ? TAKE(news->copy) : NULL;
	if (copy)
		return news->kind == RECORD_SAMPLE ? take_sample(trace, copy)
						   : code_take_line(trace, copy);
	if (news->kind == RECORD_MAP || news->kind == RECORD_CHANGING)
		return code_apply(trace, news);
	if (news->kind == RECORD_SWITCH)
		return turns_apply(trace, news) && absences_apply(trace, news);
	return tasks_apply(trace, news);
}

static bool add(struct trace *trace, struct news *news)
{
	news->serial = trace->news_count++;
	return trace->setup.is_ordered ? apply(trace, news) : vector_push(&trace->news, *news);
}

int news_take(struct trace *trace, const struct record *record, struct ptsight_error *error)
{
	struct news news = { record->time_ns, .kind = record->kind, record->pid, record->tid };
	if (record->kind == RECORD_MAP || record->kind == RECORD_CHANGING) {
		news.map.start = record->map.start;
		news.map.end = record->map.start + record->map.size;
		int found = record->kind == RECORD_MAP
				    ? code_find_module(trace, record, &news, error)
				    : 1;
		if (found <= 0)
			return found;
	} else if (record->kind == RECORD_EXEC || record->kind == RECORD_NAME) {
		snprintf(news.name, sizeof(news.name), "%s", record->text);
	} else if (record->kind == RECORD_SWITCH) {
		if (!trace->setup.per_cpu)
			return 0;
		news.turn.cpu = record->turn.cpu;
		news.turn.ends = record->turn.ends;
		news.turn.is_preempted = record->turn.is_preempted;
	} else if (record->kind == RECORD_SPACE) {
		news.cr3 = record->cr3;
	} else {
		news.parent.pid = record->parent.pid;
		news.parent.tid = record->parent.tid;
	}
	return add(trace, &news) ? 0 : fail_no_memory(error);
}

/** Takes @copy over. */
static bool add_copy(struct trace *trace, struct record *copy)
{
	if (vector_push(&trace->news, (struct news){ copy->time_ns, trace->news_count++, copy->kind,
						     .copy = copy }))
		return true;
	free(copy);
	return false;
}

bool news_take_sample(struct trace *trace, const struct record *record)
{
	if (record->time_ns <= trace->round_ns && !(trace->merges && record->time_ns))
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

bool news_take_line(struct trace *trace, const struct record *record)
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

static int compare_news(const void *one, const void *other)
{
	const struct news *a = one, *b = other;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->serial, b->serial);
}

bool news_end_round(struct trace *trace, uint64_t time_ns)
{
	trace->round_ns = MAX(trace->round_ns, time_ns);
	// A file's samples come after all its sideband, and have their rounds anew.
	uint64_t until_ns = trace->merges ? time_ns : trace->round_ns;
	vector_sort(&trace->news, compare_news);
	size_t count = vector_upper_bound(&trace->news, time_ns, until_ns);
	bool applied = true;
	for (size_t i = 0; i < count; i++)
		applied &= apply(trace, &trace->news.items[i]);
	trace->news.count -= count;
	if (count)
		memmove(trace->news.items, trace->news.items + count,
			trace->news.count * sizeof(struct news));
	if (until_ns == UINT64_MAX)
		news_fini(trace);
	return applied;
}

void news_fini(struct trace *trace)
{
	vector_each(news, &trace->news)
		if (has_copy(news))
			free(news->copy);
	vector_fini(&trace->news);
}
