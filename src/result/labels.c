// The names of sources and kinds, which scripts and programs depend on: never change one.
#include "result/summary.h"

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
	bool has_any = summary->seconds >= 0 || summary->trace->has_cycles ||
		       summary->trace->has_fine_time;
	return has_any ? backend_time_source(summary->trace->backend) : NULL;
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
