// The analyses that a report can have, and the report that they make.
#pragma once

#include "profile/profile.h"
#include "render/display.h"

/** The table. Each has NAME_analysis in this folder; a report has their sections in this order. */
#define ANALYSES(X) \
	X(threads)  \
	X(tree)     \
	X(folded)   \
	X(inline)   \
	X(branches) \
	X(history)  \
	X(timing)   \
	X(slowest)

#define DECLARE_ANALYSIS(name) extern const struct analysis name##_analysis;
ANALYSES(DECLARE_ANALYSIS)

/** Those, and then NULL. */
extern const struct analysis *const analyses[];

/** The `context` of history_analysis. */
struct history_settings {
	size_t depth;	 // branches to a stack; 0 for the default
	uint64_t period; // instructions between stacks; 0 to have each branch in just one
	bool is_inverted;
};

static inline bool choices_show(const struct analysis_choices *choices,
				const struct analysis *analysis)
{
	const struct analysis_choice *choice = choices_find(choices, analysis);
	return choice && choice->is_shown;
}

/**
 * Prints the report of @summary, with a section for each of @choices that is shown. The object of
 * one in JSON stays open, so that more keys may follow.
 */
int report_print(FILE *out, const struct display *display, const struct analysis_choices *choices,
		 const struct summary *summary, struct ptsight_error *error);
