// The slowest calls of one function, each with what it called.
//
// It cannot use threads. A call's callees go to each wanted call beneath them, and a preemption is
// learnt of later and charged back to the calls that were open. A worker knows neither.
#include "analysis/analyses.h"
#include "render/report/print.h"

static bool start(struct analyser *analyser)
{
	analyser->thread->stopwatch.slowest = analyser->figures;
	return true;
}

static void fini(void *slowest)
{
	slowest_clear(slowest);
}

static void restart(struct analyser *analyser)
{
	fini(analyser->figures);
	*(struct slowest *)analyser->figures =
		(struct slowest){ analyser->choice->value, analyser->profile->options.max_rows };
}

const struct analysis slowest_analysis = {
	.option = "--slowest NAME",
	.help = "The slowest calls of this function, and what each did",
	.builds_on = &timing_analysis,
	.value_is_function = true,
	.size = sizeof(struct slowest),
	.fini = fini,
	.start = start,
	.restart = restart,
	.print = print_slowest,
};
