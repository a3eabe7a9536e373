// A summary's rows, edges and watches while they are being added up.
#pragma once

#include "result/summary.h"

/** Subtracting wraps around, and comes out right in the end. */
struct sums {
	struct row *rows; // by function
	size_t row_count;
	struct map edges;
	struct map *watches; // from callers to hits
	size_t watch_count;
};

/** Returns false without memory. Always call auto_sums(). */
bool sums_init(struct sums *sums, size_t functions, size_t watches);
void auto_sums(struct sums *sums);

void sums_add_tally(struct sums *sums, uint32_t function, struct tally tally);

/** Fills the lists of @summary, whose watches lack only hits; false without memory. */
bool sums_list(const struct sums *sums, struct summary *summary);

/** Fills only the rows and the edges, likewise. */
bool sums_list_functions(const struct sums *sums, struct summary *summary);

/** Gives @summary a copy of @facts; false without memory. */
bool summary_copy_facts(struct summary *summary, const struct trace_facts *facts);
