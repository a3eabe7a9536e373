// The wall time of each call, as a histogram for each function.
#include "analysis/analyses.h"
#include "render/report/print.h"

#define NO_MOVE 0 // a worker's stopwatch reads this until the first move after a spill

static bool start(struct analyser *analyser)
{
	analyser->thread->stopwatch.durations = analyser->figures;
	return true;
}

/**
 * The first word of a partial. The stopwatch's net clock is a sum over the thread's whole life, so
 * its readings travel as differences.
 */
enum partial_kind {
	BUCKET,	   // the fields of a duration_bucket
	LAST_MOVE, // its time, and if the net clock is another, how far that has gone on since
	OPEN_CALL, // the frames above it, is_call, is_timed, its start, its net age at that move
};

static bool spill_open_calls(struct analyser *analyser, struct partials *partials)
{
	const struct stopwatch *stopwatch = &analyser->thread->stopwatch;
	const struct stack *stack = &analyser->thread->counts.stack;
	bool is_wall = trace_decoder(analyser->profile->trace)->tokeniser.timing.is_wall;
	struct partial move = { .words = { LAST_MOVE, stopwatch->now_ns, is_wall,
					   stack->spent[SPENT_TICKS] - stopwatch->net_ns } };
	bool whole = vector_push(&partials->all, move);
	vector_each(call, &stopwatch->timed_calls) {
		struct partial open = { { call->function, call->caller },
					{ OPEN_CALL,
					  (uint64_t)(stack->top - stack->frames) - call->depth,
					  call->is_call, call->is_timed, call->start_ns,
					  stopwatch->net_ns - call->start_net_ns } };
		whole = whole && vector_push(&partials->all, open);
	}
	return whole;
}

static bool spill(struct analyser *analyser, struct partials *partials)
{
	struct stopwatch *stopwatch = &analyser->thread->stopwatch;
	bool whole = stopwatch->now_ns == NO_MOVE || spill_open_calls(analyser, partials);
	stopwatch->now_ns = NO_MOVE;
	stopwatch->timed_calls.count = 0;
	vector_each(bucket, &stopwatch->durations->buckets) {
		struct partial partial = { { bucket->function },
					   { BUCKET, bucket->calls, bucket->sum_ns, bucket->min_ns,
					     bucket->max_ns } };
		whole = whole && vector_push(&partials->all, partial);
	}
	return whole;
}

static bool join(struct analyser *analyser, const struct partial *partial)
{
	struct stopwatch *stopwatch = &analyser->thread->stopwatch;
	const struct stack *stack = &analyser->thread->counts.stack;
	const uint64_t *words = partial->words + 1;
	switch (partial->words[0]) {
	case LAST_MOVE:
		stopwatch_advance(stopwatch, words[0],
				  words[1] ? stack->spent[SPENT_TICKS] - words[2] : words[0]);
		return true;
	case OPEN_CALL:
		return vector_push(
			&stopwatch->timed_calls,
			(struct timed_call){
				(uint32_t)((uint64_t)(stack->top - stack->frames) - words[0]),
				partial->functions[0], partial->functions[1], words[1], words[2],
				.start_ns = words[3], stopwatch->net_ns - words[4] });
	default:
		return !words[0] ||
		       durations_join(analyser->figures,
				      &(struct duration_bucket){ partial->functions[0], words[0],
								 words[1], words[2], words[3] });
	}
}

static bool summarise(void *durations, struct summary *summary)
{
	summary->has_call_times = true;
	return durations_list(durations, &summary->call_times);
}

static int check(const struct summary *summary, struct ptsight_error *error)
{
	if (summary->facts.has_fine_time && summary->setup.has_pt)
		return 0;
	const char *reason = facts_are_of_software(&summary->facts)
				     ? "it was recorded without --timing; record again with "
				       "ptsight record --timing"
			     : !summary->setup.has_pt ? "it has sampled branch stacks; record with "
							"--backend soft --timing, or on Intel PT"
			     : !summary->setup.clock.multiplier
				     ? "it does not give the rate of its clock; record with "
				       "ptsight record --timing"
				     : "it has no MTC or CYC packets; record with ptsight record "
				       "--timing, or with perf record -e intel_pt/cyc/u";
	return fail(error, ENODATA, "the trace has no times of calls, as %s", reason);
}

static void fini(void *durations)
{
	durations_fini(durations);
}

const struct analysis timing_analysis = {
	.option = "--timing",
	.help = "Wall time per call: minimum, median, 99th percentile, maximum",
	.needs = NEEDS_STOPWATCH,
	.ranked = RANKED_FULLY,
	.size = sizeof(struct durations),
	.fini = fini,
	.start = start,
	.spill = spill,
	.join = join,
	.summarise = summarise,
	.check = check,
	.print = print_timing,
};
