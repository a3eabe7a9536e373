// The names of sources and kinds, which scripts and programs depend on: never change one.
#include "result/summary.h"

#include "base/text.h"

const char *weight_key(enum weight weight)
{
	static const char *const names[] = {
		[WEIGHT_INSTRUCTIONS] = "instructions", [WEIGHT_CYCLES] = "cycles",
		[WEIGHT_BRANCHES] = "branches",		[WEIGHT_CPU_TIME] = "cpu_time",
		[WEIGHT_WALL_TIME] = "wall_time",	[WEIGHT_CALL_TIME] = "time",
	};
	return names[weight];
}

const char *weight_words(enum weight weight)
{
	return weight == WEIGHT_CPU_TIME    ? "CPU time"
	       : weight == WEIGHT_WALL_TIME ? "CPU and waiting time"
					    : weight_key(weight);
}

const char *measure_name(enum measure measure)
{
	static const char *const names[MEASURES] = { [MEASURE_CPU] = "cpu",
						     [MEASURE_WALL] = "wall",
						     [MEASURE_INSTRUCTIONS] = "instructions" };
	return names[measure];
}

const char *sort_order_name(enum sort_order order)
{
	static const char *const names[SORT_ORDERS] = { "self", "total", "calls", "name" };
	return names[order];
}

const char *backend_time_source(const char *backend)
{
	static const char *const sources[][2] = { { "soft", "instrumented" },
						  { "qemu", "instrumented" },
						  { "qemu-instructions",
						    "modelled" }, // one to a nanosecond
						  { "gem5", "simulated" } };
	for (size_t i = 0; backend && i < ARRAY_SIZE(sources); i++)
		if (strcmp(backend, sources[i][0]) == 0)
			return sources[i][1];
	return "hardware";
}

const char *time_source(const struct summary *summary)
{
	bool has_any =
		summary->seconds >= 0 || summary->facts.has_cycles || summary->facts.has_fine_time;
	return has_any ? backend_time_source(summary->facts.backend) : NULL;
}

const char *gap_key(enum gap_kind kind)
{
	static const char *const gap_keys[GAP_KINDS] = {
		[GAP_OVERFLOW] = "overflow",	  [GAP_LOST] = "lost",
		[GAP_BAD_PACKET] = "bad_packet",  [GAP_MISSING_CODE] = "missing_code",
		[GAP_MISMATCH] = "mismatch",	  [GAP_TRUNCATED] = "truncated",
		[GAP_SIDEBAND] = "lost_sideband", [GAP_SNAPSHOT] = "snapshot",
		[GAP_SKIPPED] = "skipped",
	};
	return gap_keys[kind];
}

static const char *describe_omissions(const struct summary *summary, char text[TOTALS_BYTES])
{
	// Samples are named among the totals, and a live view says that it is running.
	const unsigned named =
		LOSSY_OMISSIONS & ~OMISSION_SET(OMISSION_GAPS) & ~OMISSION_SET(OMISSION_SAMPLED);
	char list[OMISSION_LIST_BYTES], gaps[64] = "";
	completeness_list(&summary->completeness, named, list);
	if (summary->gap_count)
		snprintf(gaps, sizeof(gaps), "%s gap%s (lower bounds)%s",
			 COUNT_TEXT(summary->gap_count), plural(summary->gap_count),
			 *list ? ", " : "");
	snprintf(text, TOTALS_BYTES, *list ? "%spartial (%s)" : "%s", gaps, list);
	return *text ? text : "no gaps";
}

const char *describe_totals(const struct summary *summary, char *buffer, size_t size)
{
	char cycles[48] = "", calls[48] = "", share[32] = "", amount[96];
	if (summary->facts.has_cycles)
		snprintf(cycles, sizeof(cycles), " %s cycles,",
			 COUNT_TEXT(summary->spent[SPENT_CYCLES]));
	if (summary_knows_calls(summary))
		snprintf(calls, sizeof(calls), " %s call%s,", COUNT_TEXT(summary->calls),
			 plural(summary->calls));
	if (summary->facts.skipped_bytes)
		snprintf(
			share, sizeof(share), "%.0f%% decoded: ",
			MIN(100 - percent(summary->facts.skipped_bytes, summary->facts.trace_bytes),
			    99));
	if (summary_is_sampled(summary))
		snprintf(amount, sizeof(amount), "%s sample%s with %s branches",
			 COUNT_TEXT(summary->samples), plural(summary->samples),
			 COUNT_TEXT(summary->branches));
	else
		snprintf(amount, sizeof(amount), "%s instructions",
			 COUNT_TEXT(summary->instructions));
	snprintf(buffer, size, "%s%s,%s%s %s thread%s, %s", share, amount, cycles, calls,
		 COUNT_TEXT(summary->threads.count), plural(summary->threads.count),
		 describe_omissions(summary, (char[TOTALS_BYTES]){ 0 }));
	return buffer;
}
