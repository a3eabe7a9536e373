// What overhead is a share of, and the order of the rows.
#include "base/saturate.h"
#include "result/summary.h"

uint64_t cost_weight(const struct summary *summary, struct cost cost)
{
	switch (summary->weight) {
	case WEIGHT_CYCLES:
		return cost.spent[SPENT_CYCLES];
	case WEIGHT_BRANCHES:
		return cost.branches;
	case WEIGHT_CPU_TIME:
		return cost.time.cpu_ns;
	case WEIGHT_WALL_TIME: // a hardware trace's clock runs only while the thread does
		return cost.time.wait_ns + (summary->has_cpu_time
						    ? cost.time.cpu_ns
						    : summary_spent_ns(summary, cost.spent));
	case WEIGHT_CALL_TIME:
		return summary_spent_ns(summary, cost.spent);
	case WEIGHT_INSTRUCTIONS:
		break;
	}
	return cost.instructions;
}

/** Tells whether the trace's own clock tells for how long each function was on a CPU. */
static bool has_running_time(const struct summary *summary)
{
	return summary->facts.has_fine_time && !facts_are_of_software(&summary->facts) &&
	       !summary_is_sampled(summary);
}

bool summary_has_measure(const struct summary *summary, enum measure measure)
{
	switch (measure) {
	case MEASURE_CPU:
		return summary->has_cpu_time || summary->facts.has_cycles ||
		       has_running_time(summary);
	case MEASURE_WALL:
		return summary->has_cpu_time || (summary->has_waits && has_running_time(summary));
	case MEASURE_INSTRUCTIONS:
		return !summary->lacks_instructions;
	case MEASURE_CALL_TIME:
		return summary->facts.has_fine_time && !summary_is_sampled(summary);
	default:
		return true;
	}
}

int summary_check_measure(const struct summary *summary, struct ptsight_error *error)
{
	enum measure measure = summary->ranking.measure;
	if (summary_has_measure(summary, measure) || !measure_name(measure))
		return 0;
	if (measure == MEASURE_INSTRUCTIONS)
		return fail(error, ENODATA,
			    "--by instructions needs the code that the branch stacks ran through; "
			    "supply it with --symfs DIR, or leave out --by");
	return fail(
		error, ENODATA, "--by %s needs %s, and %s; record again, or use --by instructions",
		measure_name(measure), measure == MEASURE_CPU ? "CPU time" : "CPU and waiting time",
		facts_are_of_software(&summary->facts)
			? "the trace has no samples, as it is from an earlier ptsight or was "
			  "recorded with --no-hints"
		: has_running_time(summary) ? "the trace has no records of context switches"
					    : "the trace does not hold it");
}

static enum weight choose_weight(const struct summary *summary, enum measure measure)
{
	bool has_cycles = summary->facts.has_cycles;
	switch (summary_has_measure(summary, measure) ? measure : MEASURE_BEST) {
	case MEASURE_CPU:
		return has_cycles	       ? WEIGHT_CYCLES
		       : summary->has_cpu_time ? WEIGHT_CPU_TIME
					       : WEIGHT_CALL_TIME;
	case MEASURE_WALL:
		return WEIGHT_WALL_TIME;
	case MEASURE_INSTRUCTIONS:
		return WEIGHT_INSTRUCTIONS;
	case MEASURE_CALL_TIME:
		return WEIGHT_CALL_TIME;
	default:
		break;
	}
	if (has_cycles)
		return WEIGHT_CYCLES;
	if (summary->has_cpu_time && summary_time_samples(summary) >= MIN_TIME_SAMPLES)
		return WEIGHT_CPU_TIME;
	return summary->lacks_instructions ? WEIGHT_BRANCHES : WEIGHT_INSTRUCTIONS;
}

static int compare_rows(const void *one, const void *other, void *context)
{
	const struct summary *summary = context;
	const struct modules *modules = summary->modules;
	const struct row *a = one, *b = other;
	int order = 0;
	if (summary->ranking.order == SORT_TOTAL) {
		order = COMPARE(row_total_weight(summary, b), row_total_weight(summary, a));
		order = order ?: COMPARE(b->total, a->total);
	} else if (summary->ranking.order == SORT_CALLS) {
		order = COMPARE(b->calls, a->calls);
	} else if (summary->ranking.order == SORT_NAME) {
		order = strcmp(function_name(modules, a->function),
			       function_name(modules, b->function));
	}
	return order ?: COMPARE(row_weight(summary, b), row_weight(summary, a)) ?: COMPARE(b->self, a->self) ?: compare_functions(modules, a->function, b->function);
}

void summary_sort(struct summary *summary)
{
	vector_sort_with(&summary->rows, compare_rows, summary);
}

void summary_rank(struct summary *summary, struct ranking ranking)
{
	summary->ranking = ranking;
	summary->weight = choose_weight(summary, ranking.measure);
	summary_sort(summary);
}

bool summary_knows_stalls(const struct summary *summary)
{
	// A saved report does not say when all of its threads were waiting at once.
	return summary->seconds >= 0 && !summary->origin.is_saved &&
	       summary_has_measure(summary, MEASURE_WALL);
}

uint64_t summary_stalled_ns(const struct summary *summary)
{
	if (!summary_knows_stalls(summary))
		return 0;
	// No switch record ends the last turn of a thread, but its clock has that.
	uint64_t busy_ns = summary->busy_ns;
	vector_each(thread, &summary->threads)
		if (!summary->has_cpu_time)
			busy_ns = MAX(busy_ns, summary_spent_ns(summary, thread->spent));
	uint64_t elapsed_ns = saturate_u64(summary->seconds * NS_PER_SECOND);
	return MIN(elapsed_ns - MIN(elapsed_ns, busy_ns), summary->time.own.wait_ns);
}

bool summary_mostly_waits(const struct summary *summary)
{
	double stalled_ns = (double)summary_stalled_ns(summary);
	double elapsed_ns = summary->seconds * NS_PER_SECOND;
	double cpu_ns = (double)summary->time.own.cpu_ns,
	       recorder_ns = (double)summary->time.recorder_ns;
	double own_share = recorder_ns > 0 ? cpu_ns / (cpu_ns + recorder_ns) : 1;
	return summary->origin.mostly_waits ||
	       (stalled_ns >= MIN_NOTABLE_WAIT_NS && stalled_ns > elapsed_ns / 4 &&
		stalled_ns > (elapsed_ns - stalled_ns) * own_share);
}
