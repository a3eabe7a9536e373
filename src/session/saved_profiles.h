// Adding up the JSON reports of many runs.
#pragma once

#include "session/session.h"

/**
 * Opens @session, whose input is a saved report, and makes @summary of that. Always call
 * summary_fini().
 */
int read_profile(struct session *session, struct summary *summary, struct ptsight_error *error);

/**
 * Likewise for the sum of the reports at @paths. @session names no input. Messages have @name for
 * each file, unless that is NULL.
 */
int read_profiles(struct session *session, const struct names *paths, const char *name,
		  struct summary *summary, struct ptsight_error *error);
