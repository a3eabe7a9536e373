// Adding up the JSON reports of many runs.
#pragma once

#include "cli/study.h"

/**
 * Opens @study, which names no input, and makes @summary the sum of the reports at @paths. Always
 * call summary_fini().
 */
int read_profiles(struct study *study, const struct names *paths, struct summary *summary,
		  struct ptsight_error *error);

/** Prints the sum of the reports at @paths, as @study, which has not been opened, asks. */
int merge_profiles(struct study *study, const struct names *paths, struct ptsight_error *error);
