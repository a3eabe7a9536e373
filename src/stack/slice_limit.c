// Holding slices, and folding them as a longer `min_duration` would have.
#include "stack/slice_limit.h"

struct held_slice {
	struct slice slice;
	uint32_t depth;
	bool has_ended;
};

/** Returns the next of 1, 2, 5, 10 and so on. */
static uint64_t next_round(uint64_t duration)
{
	uint64_t power = 1;
	while (duration / power >= 10)
		power *= 10;
	return power * (duration < power       ? 1
			: duration < 2 * power ? 2
			: duration < 5 * power ? 5
					       : 10);
}

static bool is_row(const struct slice *slice)
{
	return slice->kind == SLICE_SHORT || slice->kind == SLICE_DEEP;
}

/** Makes a row of the frame at @at and all within it, and returns the index after those. */
static size_t fold_frame(const struct lane *lane, size_t at, struct slice *row)
{
	const struct held_slice *held = lane->held.items;
	size_t end = at;
	*row = held[at].slice;
	do
		row->calls += (held[end].slice.kind == SLICE_CALL) + held[end].slice.calls;
	while (++end < lane->held.count && held[end].depth > held[at].depth);
	row->kind = SLICE_SHORT;
	row->longest = row->cost.at;
	row->is_cut = false;
	return end;
}

/** Returns how many slices are left, and moves @widest up to what could still fold one. */
static uint64_t fold_lane(struct lane *lane, uint64_t least, uint64_t *widest)
{
	struct held_slice *held = lane->held.items;
	size_t count = 0, gaps = 0;
	for (size_t at = 0; at < lane->held.count;) {
		struct held_slice one = held[at];
		bool is_frame = one.has_ended && one.slice.kind <= SLICE_FRAME;
		at = is_frame && one.slice.cost.at < least ? fold_frame(lane, at, &one.slice)
							   : at + 1;
		struct held_slice *last = count ? &held[count - 1] : NULL;
		if (last && last->depth == one.depth && is_row(&last->slice) &&
		    is_row(&one.slice)) {
			uint64_t between = one.slice.start - last->slice.end;
			if (between < MAX(least, 1)) {
				row_extend(&last->slice, &one.slice);
				continue;
			}
			*widest = MAX(*widest, between);
		}
		if (is_frame && !is_row(&one.slice))
			*widest = MAX(*widest, one.slice.cost.at);
		if (!one.has_ended)
			lane->open.items[one.depth] = count;
		gaps += one.slice.kind == SLICE_GAP;
		held[count++] = one;
	}
	lane->held.count = count;
	return count - gaps;
}

static void fit(struct slice_limit *limit)
{
	for (uint64_t *least = &limit->timeline->min_duration;; *least = next_round(*least)) {
		uint64_t widest = 0;
		limit->count = 0;
		vector_each(lane, &limit->timeline->lanes)
			limit->count += fold_lane(*lane, *least, &widest);
		if (limit->count <= limit->most || widest < *least || *least > UINT64_MAX / 10)
			break;
	}
	limit->folded_count = limit->count;
}

static bool hold_begin(void *context, struct lane *lane, const struct slice *slice)
{
	struct slice_limit *limit = context;
	limit->count += slice->kind != SLICE_GAP;
	return vector_push(&lane->held,
			   (struct held_slice){ *slice, (uint32_t)lane->open.count }) &&
	       vector_push(&lane->open, lane->held.count - 1);
}

static bool hold_end(void *context, struct lane *lane, const struct slice *slice)
{
	struct slice_limit *limit = context;
	struct held_slice *held = &lane->held.items[lane->open.items[--lane->open.count]];
	held->slice = *slice;
	held->has_ended = true;
	if (limit->count > limit->most &&
	    limit->count > limit->folded_count + limit->folded_count / 4)
		fit(limit);
	return true;
}

static bool pass_rate(void *context, struct lane *lane, uint64_t start, struct moment cost)
{
	const struct timeline_sink *next = &((struct slice_limit *)context)->next;
	return next->rate(next->context, lane, start, cost);
}

void slice_limit_start(struct slice_limit *limit, struct timeline *timeline, uint64_t most)
{
	*limit = (struct slice_limit){ timeline, timeline->sink, most };
	timeline->sink = (struct timeline_sink){ limit, hold_begin, hold_end, pass_rate };
}

static bool pass_lane(const struct timeline_sink *sink, struct lane *lane)
{
	const struct held_slice *held = lane->held.items;
	size_t open[MAX_SLICE_DEPTH + 1], depth = 0;
	for (size_t at = 0; at <= lane->held.count; at++) {
		while (depth > (at < lane->held.count ? held[at].depth : 0))
			if (!sink->end(sink->context, lane, &held[open[--depth]].slice))
				return false;
		if (at < lane->held.count && !sink->begin(sink->context, lane, &held[at].slice))
			return false;
		open[depth++] = at;
	}
	return true;
}

bool slice_limit_finish(struct slice_limit *limit)
{
	fit(limit);
	vector_each(lane, &limit->timeline->lanes)
		if (!pass_lane(&limit->next, *lane))
			return false;
	return true;
}
