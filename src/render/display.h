// How the user wants a result shown.
#pragma once

#include <stdio.h>

#include "result/summary.h"

#define DEFAULT_LIMIT 16
#define DEFAULT_MAX_STACK 256

enum branch_order {
	BY_MISPREDICTS, // then by cycles, then by count
	BY_CYCLES,
	BY_COUNT,
};

struct display {
	bool json;
	bool has_full_names; // in text too
	bool shows_threads;  // at the roots of a tree
	uint64_t limit;	     // of the rows of plain text; 0 for none
	struct ranking ranking;
	struct names modules, symbols; // the functions to show; without any, all
	enum branch_order branch_order;
	uint64_t max_stack;		     // frames to a call stack
	double min_percent;		     // of a tree's parts; negative for its own default
	const struct warning_sink *warnings; // or NULL
};

/** What an analysis prints its part of a report from. */
struct section {
	FILE *out;
	const struct display *display;
	const struct summary *summary;
	void *figures; // its own
};

typedef bool name_test(const struct modules *modules, uint32_t function, const char *typed);

/** The test of --module, as function_is_named() is that of --symbol. */
name_test function_is_in_module;

/** Tells whether the function passes --symbol and --module. */
bool display_shows(const struct display *display, const struct modules *modules, uint32_t function);

static inline bool display_shortens_names(const struct display *display)
{
	return !display->json && !display->has_full_names;
}

/** Tells whether the row with this @index is within --limit. */
static inline bool display_has_room(const struct display *display, size_t index)
{
	return index < display->limit || !display->limit;
}

/** Returns the least share of a tree's parts that is shown, which in text is @usual by default. */
static inline double display_min_percent(const struct display *display, double usual)
{
	return display->min_percent >= 0 ? display->min_percent : display->json ? 0 : usual;
}
