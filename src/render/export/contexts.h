// The calling contexts that have any figures, in an order that does not depend on that of decoding.
#pragma once

#include "render/export/metrics.h"
#include "render/export/roster.h"

struct context {
	uint32_t parent;   // always a lower index; 0 for an outermost frame
	uint32_t function; // its number in the roster
	uint32_t depth;	   // 1 for an outermost frame
	bool is_recursive; // its function is further out too
	uint64_t calls;
	struct cost self, total;
	uint32_t end; // the index after those beneath it
};

/** The first stands for no frame, and has the time that passed without one. */
struct contexts {
	VECTOR(struct context) all; // each directly before those beneath it
};

/** Lists the contexts of @tree, whose functions are in @roster; false without memory. */
bool contexts_make(struct contexts *contexts, const struct tree *tree, const struct roster *roster);

#define OVERFLOW_CAVEAT "calling contexts beyond --max-contexts are joined as [...]"
