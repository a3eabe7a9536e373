// Adding up the JSON reports of many runs.
#pragma once

#include "cli/study.h"

/** Prints the sum of the reports at @paths, as @study, which has not been opened, asks. */
int merge_profiles(struct study *study, const struct names *paths, struct ptsight_error *error);
