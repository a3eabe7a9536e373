// A limit on a timeline's slices, without a second decode. It is a sink that holds them until the
// end. Whenever they are too many, it raises `min_duration`, and folds the short ones into rows.
#pragma once

#include "stack/timeline.h"

struct slice_limit {
	struct timeline *timeline;
	struct timeline_sink next;
	uint64_t most;
	uint64_t count, folded_count; // now, and after the last folding; without gaps
};

/** Puts @limit before the sink of @timeline. */
void slice_limit_start(struct slice_limit *limit, struct timeline *timeline, uint64_t most);

/** Passes on what the least round `min_duration` leaves; false if the next sink stops that. */
bool slice_limit_finish(struct slice_limit *limit);
