// Counters for each branch: from one address to another.
#pragma once

#include <linux/perf_event.h>

#include "flow/graph.h"

#define NO_POINT UINT32_MAX

static inline unsigned branch_entry_flags(const struct perf_branch_entry *entry)
{
	return BRANCH |
	       (entry->mispred	   ? BRANCH_MISPREDICTED
		: entry->predicted ? BRANCH_PREDICTED
				   : 0) |
	       (entry->abort ? BRANCH_ABORT : 0) | (entry->in_tx ? BRANCH_IN_TRANSACTION : 0);
}

/** One execution of a branch. */
struct branch_run {
	uint32_t from, to; // points
	uint32_t flags;
	uint64_t cycles; // since the branch before, or 0 if that is unknown
};

struct branch_counts {
	uint64_t count, predicted, mispredicted, aborts, cycles;
};

struct branch {
	uint32_t from, to;
	bool is_taken;
	struct branch_counts counts;
};

/** The addresses at the ends of branches, each with an index. All zeros is empty. */
struct points {
	VECTOR(struct code_point) all;
	VECTOR(uint32_t) sites; // by point: the first point at the same place in the same file
	struct map by_naming, in_function, sites_by_place;
};

/** These return the index of a point, a new one if need be, or NO_POINT without memory. */
uint32_t points_find(struct points *points, struct code_point point);
uint32_t points_locate(struct points *points, struct graph *graph, struct view *view,
		       uint64_t vaddr);

void points_fini(struct points *points);

/** All zeros is empty. */
struct branches {
	VECTOR(struct branch) all; // in the order in which each first ran
	struct map by_ends;
};

static inline void branch_counts_add(struct branch_counts *counts, const struct branch_run *run)
{
	counts->count++;
	counts->predicted += !!(run->flags & BRANCH_PREDICTED);
	counts->mispredicted += !!(run->flags & BRANCH_MISPREDICTED);
	counts->aborts += !!(run->flags & BRANCH_ABORT);
	counts->cycles += run->cycles;
}

static inline void branch_counts_merge(struct branch_counts *sum,
				       const struct branch_counts *counts)
{
	sum->count += counts->count;
	sum->predicted += counts->predicted;
	sum->mispredicted += counts->mispredicted;
	sum->aborts += counts->aborts;
	sum->cycles += counts->cycles;
}
