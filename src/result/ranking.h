// How the user wants functions ranked.
#pragma once

#include <stdbool.h>

enum measure {
	MEASURE_BEST, // cycles, or else CPU time if there are samples enough, or else instructions
	MEASURE_CPU,
	MEASURE_WALL, // CPU time and waiting
	MEASURE_INSTRUCTIONS,
	MEASURE_CALL_TIME, // the times of --timing
	MEASURES,
};

enum sort_order {
	SORT_SELF,
	SORT_TOTAL,
	SORT_CALLS,
	SORT_NAME,
	SORT_ORDERS
};

/** All zeros is the default. */
struct ranking {
	enum measure measure;
	enum sort_order order;
	bool has_order; // the user has chosen it; otherwise each view has its own
};

/** Return the word that --by or --sort takes, or NULL if there is none. */
const char *measure_name(enum measure measure);
const char *sort_order_name(enum sort_order order);
