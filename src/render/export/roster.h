// The functions of an export, numbered in an order that does not depend on that of decoding.
#pragma once

#include "result/summary.h"

/** All zeros is empty. */
struct roster {
	// By number, less one: the summary's rows, so that numbers are the ids of `report --json`,
	// and then those that have no figures of their own, such as stubs.
	VECTOR(struct row) rows;
	VECTOR(uint32_t) numbers; // by function; 0 if it is not here
};

/** Numbers every function of the summary, the tree and the instructions; false without memory. */
bool roster_make(struct roster *roster, const struct summary *summary);

static inline uint32_t roster_number(const struct roster *roster, uint32_t function)
{
	return roster->numbers.items[function];
}

static inline void auto_roster(struct roster *roster)
{
	vector_fini(&roster->rows);
	vector_fini(&roster->numbers);
}
