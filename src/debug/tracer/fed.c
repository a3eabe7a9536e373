// Sorting the records of a software recording into the threads' rings and the journal.
#include "debug/tracer/fed.h"

#include "debug/tracer/state.h"

struct fed {
	struct feeder feeder;
	struct map sharers; // children that use the process's memory, as after vfork
};

static void restart(struct ptsight_tracer *tracer, uint32_t tid)
{
	const struct feeder *feeder = &((struct fed *)tracer->context)->feeder;
	feeder->restart(feeder->context, tid, tracer_ring_bytes(tracer, tid));
	if (tid != PTSIGHT_ALL_THREADS)
		return;
	vector_each(each, &tracer->threads) {
		const struct lifeline *thread = *each;
		if (!thread->exit_ns && thread->ring.limit != tracer->all_ring_bytes)
			feeder->restart(feeder->context, thread->tid, thread->ring.limit);
	}
}

static void close_fed(void *context)
{
	map_fini(&((struct fed *)context)->sharers);
	free(context);
}

static const struct supplier recorder = { "soft", "the software recorder", .started = restart,
					  .close = close_fed };

int tracer_open_fed(struct feeder feeder, struct ptsight_tracer **out, struct ptsight_error *error)
{
	AUTO(ptsight_tracer) struct ptsight_tracer *tracer = calloc(1, sizeof(*tracer));
	struct fed *fed = tracer ? calloc(1, sizeof(*fed)) : NULL;
	TRY_MEMORY(fed, error);
	fed->feeder = feeder;
	*tracer = (struct ptsight_tracer){ &recorder, fed };
	*out = TAKE(tracer);
	return 0;
}

/** Only the first thread outlives an exec, and nothing of the old program is kept. */
static int take_exec(struct ptsight_tracer *tracer, const struct record *record,
		     struct ptsight_error *error)
{
	struct lifeline *first = tracer_meet(tracer, tracer->pid, record->time_ns);
	TRY_MEMORY(first, error);
	for (size_t i = tracer->threads.count; i--;)
		if (tracer->threads.items[i] != first)
			tracer_forget(tracer, i);
	ring_clear(&first->ring);
	first->ring.has_dropped = true;
	first->is_cut = false;
	snprintf(first->name, sizeof(first->name), "%s", record->text);
	map_fini(&((struct fed *)tracer->context)->sharers);
	journal_clear(&tracer->journal);
	tracer->compacted_bytes = 0;
	return tracer_note(tracer, record, error);
}

/** Takes a record that is about one thread; false without memory. */
static bool take_of_thread(struct ptsight_tracer *tracer, const struct record *record)
{
	struct lifeline *thread = tracer_meet(tracer, record->tid, record->time_ns);
	if (!thread)
		return false;
	if (record->kind == RECORD_FORK) {
		const struct lifeline *parent = tracer_find(tracer, record->parent.tid);
		thread->start_ns = record->time_ns;
		if (parent)
			memmove(thread->name, parent->name, sizeof(thread->name));
	} else if (record->kind == RECORD_NAME) {
		snprintf(thread->name, sizeof(thread->name), "%s", record->text);
	} else if (record->kind == RECORD_LOST) {
		thread->is_cut = true;
	} else if (is_traced(thread)) {
		thread->reference_tsc = record->trace.reference;
		return ring_add(&thread->ring, record->bytes, record->size);
	}
	return true;
}

static bool is_of_code(const struct record *record)
{
	return record->kind == RECORD_MAP || record->kind == RECORD_CHANGING ||
	       record->kind == RECORD_CODE || record->kind == RECORD_JIT_NAME;
}

static int take_own(struct ptsight_tracer *tracer, const struct record *record,
		    struct ptsight_error *error)
{
	switch (record->kind) {
	case RECORD_EXEC:
		return take_exec(tracer, record, error);
	case RECORD_FORK:
	case RECORD_NAME:
	case RECORD_LOST:
	case RECORD_TRACE:
		return take_of_thread(tracer, record) ? 0 : fail_no_memory(error);
	case RECORD_EXIT:
		if (tracer_find(tracer, record->tid))
			tracer_retire(tracer, tracer_find(tracer, record->tid), record->time_ns);
		return 0;
	default:
		return is_of_code(record) ? tracer_note(tracer, record, error) : 0;
	}
}

/** Code in shared memory is reported only once, by whoever runs it first. */
static int take_foreign(struct ptsight_tracer *tracer, const struct record *record,
			struct ptsight_error *error)
{
	struct map *sharers = &((struct fed *)tracer->context)->sharers;
	if (record->kind == RECORD_SHARE && record->parent.pid == tracer->pid)
		return map_ensure(sharers, record->pid) ? 0 : fail_no_memory(error);
	if (!map_find(sharers, record->pid))
		return 0;
	if (record->kind == RECORD_EXEC || record->kind == RECORD_EXIT)
		map_remove(sharers, record->pid);
	struct record own = *record;
	own.pid = own.tid = tracer->pid;
	return is_of_code(record) ? tracer_note(tracer, &own, error) : 0;
}

int tracer_take(void *context, const struct record *record, struct ptsight_error *error)
{
	struct ptsight_tracer *tracer = context;
	TRY_MEMORY(journal_collect_file(&tracer->journal, record), error);
	if (record->kind == RECORD_HEADER) {
		tracer->setup = *record->setup;
		tracer->setup.is_snapshot = true;
		return 0;
	}
	if (record->kind == RECORD_COMMAND) {
		free(tracer->command);
		tracer->command = strdup(record->text);
		return tracer->command ? 0 : fail_no_memory(error);
	}
	if (record->kind == RECORD_EXEC && !tracer->pid)
		tracer->pid = record->pid;
	if (!tracer->pid)
		return 0;
	return record->pid == tracer->pid ? take_own(tracer, record, error)
					  : take_foreign(tracer, record, error);
}

struct ring_view tracer_packets(struct ptsight_tracer *tracer, uint32_t tid)
{
	struct lifeline *thread = tracer_find(tracer, tid);
	return thread ? ring_view(&thread->ring) : (struct ring_view){ 0 };
}
