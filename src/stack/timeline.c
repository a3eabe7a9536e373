// Deciding which frames become slices, and summing up the others.
#include "stack/timeline.h"

/** An open frame, or the thread beneath all of them. */
struct level {
	uint32_t function;
	bool is_call, has_callees;
	struct moment start;

	bool has_row;
	struct slice row; // of callees that are left out, and have not been given yet
	uint64_t deep_calls;
};

static struct moment cost_since(const struct lane *lane, struct moment start)
{
	return (struct moment){ lane->now.at - start.at,
				lane->now.instructions - start.instructions,
				lane->now.cycles - start.cycles };
}

static bool is_giving(const struct lane *lane)
{
	return !lane->timeline->is_waiting;
}

static bool give(struct lane *lane, const struct slice *slice)
{
	const struct timeline_sink *sink = &lane->timeline->sink;
	return sink->begin(sink->context, lane, slice) && sink->end(sink->context, lane, slice);
}

static bool give_row(struct lane *lane, struct level *level)
{
	bool had_row = level->has_row;
	level->has_row = false;
	return !had_row || give(lane, &level->row);
}

static struct slice slice_of(const struct level *level)
{
	return (struct slice){ level->is_call ? SLICE_CALL : SLICE_FRAME, level->function,
			       .start = level->start.at };
}

/** Gives all that comes before the next callee of the top level. */
static bool catch_up(struct lane *lane)
{
	const struct timeline_sink *sink = &lane->timeline->sink;
	for (; lane->given < lane->levels.count; lane->given++) {
		struct level *level = &lane->levels.items[lane->given];
		struct slice slice = slice_of(level);
		if (!give_row(lane, level - 1) || !sink->begin(sink->context, lane, &slice))
			return false;
	}
	return give_row(lane, vector_last(&lane->levels));
}

static bool give_rate(struct lane *lane)
{
	const struct timeline_sink *sink = &lane->timeline->sink;
	uint64_t start = lane->rate_start.at;
	struct moment cost = cost_since(lane, lane->rate_start);
	lane->rate_start = lane->now;
	return !is_giving(lane) || !lane->timeline->rate_cycles || cost.cycles < MIN_RATE_CYCLES ||
	       sink->rate(sink->context, lane, start, cost);
}

/** What came before the first reading of the clock is put there. */
static void start_clock(struct lane *lane, uint64_t now_ns)
{
	lane->knows_now = true;
	lane->now.at = lane->rate_start.at = lane->gap.start = now_ns;
	vector_each(level, &lane->levels)
		level->start.at = level->row.start = level->row.end = now_ns;
}

bool lane_advance(struct lane *lane, uint64_t now_ns, uint64_t instructions, uint64_t cycles)
{
	const struct timeline *timeline = lane->timeline;
	lane->now.instructions = instructions;
	lane->now.cycles = cycles;
	if (timeline->axis == AXIS_INSTRUCTIONS)
		lane->now.at = instructions;
	else if (now_ns != UINT64_MAX && !lane->knows_now)
		start_clock(lane, now_ns);
	else if (now_ns != UINT64_MAX) // time goes back where the clocks of two CPUs differ
		lane->now.at = MAX(lane->now.at, now_ns);
	return !timeline->rate_cycles || cycles - lane->rate_start.cycles < timeline->rate_cycles ||
	       lane->now.at == lane->rate_start.at || give_rate(lane);
}

static bool end_gap(struct lane *lane)
{
	bool was_in_gap = lane->in_gap;
	lane->in_gap = false;
	lane->gap.end = lane->now.at;
	if (was_in_gap)
		lane->rate_start = lane->now;
	return !was_in_gap || !is_giving(lane) || give(lane, &lane->gap);
}

bool lane_open(struct lane *lane, uint32_t function)
{
	if (unlikely(lane->in_gap) && !end_gap(lane))
		return false;
	return ++lane->depth > MAX_SLICE_DEPTH + 1 ||
	       vector_push(&lane->levels, (struct level){ function, .start = lane->now });
}

void lane_call(struct lane *lane)
{
	struct level *top = vector_last(&lane->levels);
	if (lane->depth < lane->levels.count)
		top->is_call = true;
	else
		top->deep_calls++;
}

/** Adds the frame that has just been taken off to its caller's row. */
static bool add_to_row(struct lane *lane, const struct level *closed, struct moment cost)
{
	struct level *caller = vector_last(&lane->levels);
	struct slice *row = &caller->row;
	// A long stretch of the caller's own must not pass for calls.
	if (caller->has_row &&
	    closed->start.at - row->end >= MAX(lane->timeline->min_duration, 1) && !catch_up(lane))
		return false;
	if (!caller->has_row)
		*row = (struct slice){ lane->depth < MAX_SLICE_DEPTH ? SLICE_SHORT : SLICE_DEEP,
				       closed->function, .start = closed->start.at };
	caller->has_row = true;
	row_extend(row, &(struct slice){ .function = closed->function,
					 .end = lane->now.at,
					 .cost = cost,
					 .calls = closed->is_call + closed->deep_calls +
						  (closed->has_row ? closed->row.calls : 0),
					 .longest = cost.at });
	return true;
}

static bool give_top(struct lane *lane, struct moment cost, bool is_cut)
{
	const struct timeline_sink *sink = &lane->timeline->sink;
	struct slice slice = slice_of(vector_last(&lane->levels));
	slice.end = lane->now.at;
	slice.cost = cost;
	slice.is_cut = is_cut;
	if (!catch_up(lane))
		return false;
	lane->given--;
	return sink->end(sink->context, lane, &slice);
}

bool lane_close(struct lane *lane, bool is_cut)
{
	if (lane->depth-- >= lane->levels.count)
		return true;
	struct level *top = vector_last(&lane->levels);
	struct moment cost = cost_since(lane, top->start);
	bool counts = !lane->timeline->is_waiting &&
		      (top->is_call || top->has_callees || cost.at || cost.instructions);
	// One that has begun must end, even if `min_duration` has been raised since.
	bool is_kept = lane->given == lane->levels.count ||
		       (lane->knows_now && cost.at >= lane->timeline->min_duration &&
			lane->depth < MAX_SLICE_DEPTH);
	bool is_well = !counts || !is_kept || give_top(lane, cost, is_cut);
	lane->levels.count--;
	if (counts && !is_kept)
		is_well = add_to_row(lane, top, cost);
	top[-1].has_callees |= counts;
	return is_well;
}

/** Gives all that waits, now that no frame is open. */
static bool flush(struct lane *lane)
{
	if (!lane->knows_now)
		start_clock(lane, lane->timeline->start_ns);
	return end_gap(lane) && (!is_giving(lane) || catch_up(lane)) && give_rate(lane);
}

bool lane_lose(struct lane *lane, enum gap_kind kind)
{
	bool is_well = flush(lane);
	lane->in_gap = true;
	lane->gap = (struct slice){ SLICE_GAP, .gap = kind, .start = lane->now.at };
	return is_well;
}

bool lane_end(struct lane *lane)
{
	bool is_well = flush(lane);
	vector_fini(&lane->levels);
	return is_well;
}

struct lane *timeline_add_lane(struct timeline *timeline, const struct trace_thread *thread)
{
	struct lane *lane = malloc(sizeof(*lane));
	if (!lane || !vector_push(&timeline->lanes, lane)) {
		free(lane);
		return NULL;
	}
	*lane = (struct lane){ timeline, thread, .knows_now = timeline->axis == AXIS_INSTRUCTIONS,
			       .given = 1 };
	return vector_push(&lane->levels, (struct level){ 0 }) ? lane : NULL;
}

void timeline_restart(struct timeline *timeline, uint64_t now_ns)
{
	timeline->is_waiting = false;
	vector_each(each, &timeline->lanes) {
		struct lane *lane = *each;
		uint64_t at = timeline->axis == AXIS_TIME ? MAX(lane->now.at, now_ns) : 0;
		lane->now = lane->rate_start = (struct moment){ at };
		lane->in_gap = false;
		vector_each(level, &lane->levels)
			*level = (struct level){ level->function, .start = lane->now };
	}
}

void timeline_fini(struct timeline *timeline)
{
	vector_each(lane, &timeline->lanes) {
		vector_fini(&(*lane)->levels);
		vector_fini(&(*lane)->held);
		vector_fini(&(*lane)->open);
		free(*lane);
	}
	vector_fini(&timeline->lanes);
}
