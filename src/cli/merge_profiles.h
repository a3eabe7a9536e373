// Adding up the JSON reports of many runs.
#pragma once

#include "cli/session_options.h"

/**
 * Opens @session, whose input is a saved report, and makes @summary of that. Always call
 * summary_fini().
 */
int read_profile(struct session *session, struct summary *summary, struct ptsight_error *error);

/** Prints the sum of the reports at @paths, as @session, which has not been opened, asks. */
int merge_profiles(struct session *session, const struct names *paths, struct ptsight_error *error);
