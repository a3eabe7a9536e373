// A list of when ranges of addresses have changed, for readers that move back and forth in time.
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct range_change {
	uint64_t time_ns;
	uint64_t start, end;
};

/** All zeros is empty. */
struct changes {
	VECTOR(struct range_change) by_arrival, by_time;
};

/** What a reader knows: the state at one time, by the changes that had arrived. */
struct change_cursor {
	uint64_t time_ns;
	size_t arrived;
};

/** Returns false without memory. */
bool changes_add(struct changes *changes, struct range_change change);

/** Moves @cursor to @time_ns, and calls @visit for each change that is new or lies between. */
void changes_follow(const struct changes *changes, struct change_cursor *cursor, uint64_t time_ns,
		    void (*visit)(void *context, const struct range_change *change), void *context);

void changes_fini(struct changes *changes);
