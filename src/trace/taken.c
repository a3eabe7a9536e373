// An observer that wants one number.
#include "trace/taken.h"

#include "trace/trace.h"

static void on_ran(void *taken, struct place place, unsigned count, enum way way)
{
	(void)place, (void)count;
	*(uint64_t *)taken += way == WAY_TAKEN;
}

static void on_moved(void *context, const struct move *move)
{
	(void)context, (void)move;
}

static void on_spent(void *context, spent_t spent)
{
	(void)context, (void)spent;
}

static void on_hinted(void *context, uint64_t payload)
{
	(void)context, (void)payload;
}

static void on_lost(void *context, enum gap_kind kind)
{
	(void)context, (void)kind;
}

static void on_spun(void *context)
{
	(void)context;
}

static bool on_thread_started(void *context, struct trace_thread *thread)
{
	thread->context = context;
	return true;
}

static bool on_program_ended(void *context, struct trace_thread *thread, bool for_good)
{
	(void)context, (void)thread, (void)for_good;
	return true;
}

static bool on_mapped(void *context, const struct mapping *mapping)
{
	(void)context, (void)mapping;
	return true;
}

int count_taken_branches(const struct record *records, size_t count, uint64_t *taken,
			 struct ptsight_error *error)
{
	AUTO(trace) struct trace *trace = NULL;
	TRY(trace_new("", DECODER_BEST, &trace, error));
	*taken = 0;
	trace->observer = (struct observer){
		taken,
		{ on_ran, on_moved, on_spent, on_hinted, on_lost, on_spun },
		on_thread_started,
		on_program_ended,
		on_mapped,
	};
	for (size_t i = 0; i < count; i++)
		TRY(trace_take(trace, &records[i], error));
	return trace_finish(trace, error);
}
