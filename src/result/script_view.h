// The view in which what a runtime does for a script's function is that function's own cost.
#pragma once

#include "result/summary.h"

/**
 * Turns @summary, whose tree has `scripts`, into that view; false without memory. Other functions
 * keep their calls and totals. The tiers of a script's function become one row.
 */
bool summary_view_scripts(struct summary *summary);

/** Names --name-jit if most of the run is in a runtime, or in generated code without names. */
void summary_suggest_names(const struct summary *summary, const struct warning_sink *warnings);
