// Branch history: the branch stacks of all samples, merged into one tree. A root is where the
// samples fell; beneath it come the branches that led there, the newest first, and then the
// callers.
#pragma once

#include "result/branches.h"

#define MAX_HISTORY_BRANCHES 127
#define MAX_HISTORY_CALLERS 127

struct history_node {
	uint32_t parent; // always a lower index; node 0 stands above the roots
	uint32_t from;	 // a site: of the branch, or else of the sample or the call
	uint32_t to;	 // the branch's, or NO_POINT
	uint64_t samples, weight;
	struct branch_counts counts;
	uint64_t repeats, repeat_cycles; // of the turns of a loop that were folded just before it
};

struct history {
	VECTOR(struct history_node) nodes;
	struct map children, roots;
	size_t max_nodes;
	bool is_inverted; // the oldest branch, and the outermost caller, come first
	bool is_full;	  // --max-contexts has cut chains short
};
