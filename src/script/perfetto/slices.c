// A timeline's slices and rates as events. Queries depend on the names here: never change one.
#include "script/perfetto/perfetto.h"

struct function_strings {
	uint64_t name, module; // 0 until it is needed
};

static const struct {
	const char *category;
	const char *name; // unless it is the function's
} labels[] = {
	[SLICE_CALL] = { "call" },
	[SLICE_FRAME] = { "frame" },
	[SLICE_SHORT] = { "omitted", "[short calls]" },
	[SLICE_DEEP] = { "omitted", "[deeper calls]" },
	[SLICE_GAP] = { "gap", "[gap]" },
};

static bool name_function(struct perfetto *perfetto, const struct slice *slice)
{
	const struct modules *modules = &perfetto->session->trace->modules;
	struct packets *packets = &perfetto->packets;
	if (!vector_extend(&perfetto->strings, (size_t)slice->function + 1))
		return false;
	struct function_strings *strings = &perfetto->strings.items[slice->function];
	if (!strings->name) {
		strings->name = packets_intern(packets, TABLE_NAMES,
					       function_name(modules, slice->function));
		strings->module = packets_intern(packets, TABLE_ARGUMENT_TEXTS,
						 function_module_name(modules, slice->function));
	}
	packets_name(packets, labels[slice->kind].category, strings->name);
	packets_argument(packets, "module", ARGUMENT_TEXT_ID, strings->module);
	return true;
}

static bool begin_slice(void *context, struct lane *lane, const struct slice *slice)
{
	struct perfetto *perfetto = context;
	struct packets *packets = &perfetto->packets;
	const char *name = labels[slice->kind].name;
	if (!lane->track && !tasks_add_lane(perfetto, lane))
		return false;
	perfetto->slices++;
	packets_open(packets, TYPE_SLICE_BEGIN, lane->track, slice->start);
	if (name)
		packets_name(packets, labels[slice->kind].category,
			     packets_intern(packets, TABLE_NAMES, name));
	return (name || name_function(perfetto, slice)) && packets_close(packets);
}

static void put_cost(struct perfetto *perfetto, const struct slice *slice)
{
	struct packets *packets = &perfetto->packets;
	bool is_row = slice->kind == SLICE_SHORT || slice->kind == SLICE_DEEP;
	bool is_timed = perfetto->timeline.axis == AXIS_TIME;
	if (is_row) {
		*(slice->kind == SLICE_SHORT ? &perfetto->short_calls : &perfetto->deep_calls) +=
			slice->calls;
		packets_count(packets, "calls", slice->calls);
		packets_text(packets, "longest",
			     function_name(&perfetto->session->trace->modules, slice->function));
	}
	if (is_row && is_timed)
		packets_count(packets, "time_ns", slice->cost.at);
	if (is_row || is_timed) // otherwise it is the duration
		packets_count(packets, "instructions", slice->cost.instructions);
	if (perfetto->timeline.rate_cycles)
		packets_count(packets, "cycles", slice->cost.cycles);
	if (slice->is_cut)
		packets_argument(packets, "unfinished", ARGUMENT_BOOL, true);
}

static bool end_slice(void *context, struct lane *lane, const struct slice *slice)
{
	struct perfetto *perfetto = context;
	packets_open(&perfetto->packets, TYPE_SLICE_END, lane->track, slice->end);
	if (slice->kind == SLICE_GAP)
		packets_text(&perfetto->packets, "cause", gap_key(slice->gap));
	else
		put_cost(perfetto, slice);
	return packets_close(&perfetto->packets);
}

static bool put_rate(void *context, struct lane *lane, uint64_t start, struct moment cost)
{
	struct perfetto *perfetto = context;
	struct packets *packets = &perfetto->packets;
	if (!lane->track && !tasks_add_lane(perfetto, lane))
		return false;
	if (!lane->rate_track)
		lane->rate_track =
			packets_add_track(packets, (struct track){ "IPC", lane->track, true });
	packets_open(packets, TYPE_COUNTER, lane->rate_track, start);
	packets_value(packets, (double)cost.instructions / (double)cost.cycles);
	return packets_close(packets);
}

struct timeline_sink slices_sink(struct perfetto *perfetto)
{
	return (struct timeline_sink){ perfetto, begin_slice, end_slice, put_rate };
}
