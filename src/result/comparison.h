// The counts of two runs side by side, with their functions matched although the code was rebuilt.
#pragma once

#include "result/summary.h"

#define UNNAMED_FUNCTIONS "[unnamed]"

enum {
	BEFORE,
	AFTER,
	SIDES
};

/** A count in each run. */
struct change {
	uint64_t of[SIDES];
};

/** How a function is known in one run. All are NULL if it did not run there. */
struct alias {
	const char *name, *symbol; // the latter is mangled, or NULL
	const char *module;
};

/** All functions of one name in one module, added up. */
struct compared {
	struct alias as[SIDES];
	struct change calls, self, total;	 // the last two count instructions
	struct change self_weight, total_weight; // in what the comparison is ranked by
	struct times self_time[SIDES], total_time[SIDES];
	const char *short_name; // see comparison_shorten_names()
	bool is_unnamed;
	bool lacks_total; // it stands for all unnamed code, whose totals overlap

	uint32_t module; // an index in `modules`
	const char *key; // what it is matched by in that
};

struct compared_module {
	const char *names[SIDES], *paths[SIDES]; // NULL in a run that does not have it
	struct identity builds[SIDES];
	bool has_many_builds;
	uint32_t named_count; // of functions
	uint32_t joined;      // the index of the module that it is one with, or its own
};

/** All zeros is empty. */
struct comparison {
	VECTOR(struct compared) functions; // the largest change first
	VECTOR(struct compared_module) modules;
	struct change instructions, calls, weight;
	struct times time[SIDES];
	bool lacks_cpu_time, lacks_waits; // in either run
	enum weight weights[SIDES];	  // the same once they are matched
	bool is_sampled;		  // those weights are estimates
	uint64_t sample_ns;		  // what a sample stands for, in the run that has fewer
	enum sort_order order;
	struct arena strings;
};

/** Copies the counts of one run. These return false without memory. */
bool comparison_take(struct comparison *comparison, int side, const struct summary *summary);

/** Matches the functions, once both runs are taken. Unlike weights give way to instructions. */
bool comparison_match(struct comparison *comparison);

/** Gives the matched functions short names that tell them apart. */
bool comparison_shorten_names(struct comparison *comparison);

void auto_comparison(struct comparison *comparison);

static inline bool module_is_renamed(const struct compared_module *module)
{
	return module->names[BEFORE] && module->names[AFTER] &&
	       strcmp(module->names[BEFORE], module->names[AFTER]) != 0;
}

/** Returns how the function is known in the later run, or else in the earlier one. */
static inline const struct alias *compared_alias(const struct compared *function)
{
	return &function->as[function->as[AFTER].name ? AFTER : BEFORE];
}

static inline const char *compared_short_name(const struct compared *function)
{
	return function->short_name ?: compared_alias(function)->name;
}

/** These tell whether it is called @typed, or is in that module, in either run. */
bool compared_is_named(const struct compared *function, const char *typed);
bool compared_is_in(const struct comparison *comparison, const struct compared *function,
		    const char *typed);

static inline uint64_t change_size(struct change change)
{
	return MAX(change.of[BEFORE], change.of[AFTER]) - MIN(change.of[BEFORE], change.of[AFTER]);
}

static inline bool change_is_growth(struct change change)
{
	return change.of[AFTER] > change.of[BEFORE];
}

/** It is infinite for growth from 0. */
static inline double change_percent(struct change change)
{
	double size = (double)change_size(change);
	return size ? (change_is_growth(change) ? 100 : -100) * size / (double)change.of[BEFORE]
		    : 0;
}

static inline void change_add(struct change *sum, struct change change)
{
	sum->of[BEFORE] += change.of[BEFORE];
	sum->of[AFTER] += change.of[AFTER];
}

static inline bool compared_has_changed(const struct compared *function)
{
	return change_size(function->calls) || change_size(function->self) ||
	       change_size(function->total);
}

/** Tells whether its weight has changed by more than sampling alone would make it. */
bool compared_weight_has_changed(const struct comparison *comparison,
				 const struct compared *function);
