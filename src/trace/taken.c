// An observer that wants one number.
#include "trace/taken.h"

#include "trace/trace.h"

static void on_ran(void *taken, struct place place, unsigned count, enum way way)
{
	(void)place, (void)count;
	*(uint64_t *)taken += way == WAY_TAKEN;
}

int count_taken_branches(const struct record *records, size_t count, uint64_t *taken,
			 struct ptsight_error *error)
{
	AUTO(trace) struct trace *trace = NULL;
	TRY(trace_new("", DECODER_BEST, &trace, error));
	*taken = 0;
	trace->observer = bare_observer(taken, (struct listener){ on_ran });
	for (size_t i = 0; i < count; i++)
		TRY(trace_take(trace, &records[i], error));
	return trace_finish(trace, error);
}
