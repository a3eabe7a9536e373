// Adding up the JSON reports of many runs.
#pragma once

#include "cli/session_options.h"

/** Opens @study, whose input is a saved report, and makes @summary of that. Always call
 * summary_fini(). */
int read_profile(struct study *study, struct summary *summary, struct ptsight_error *error);

/** Prints the sum of the reports at @paths, as @study, which has not been opened, asks. */
int merge_profiles(struct study *study, const struct names *paths, struct ptsight_error *error);
