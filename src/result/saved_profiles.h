// Summaries of saved reports, as report --json writes them. Always call summary_fini().
#pragma once

#include "base/json.h"
#include "result/summary.h"

/** Reads the report at @path, which messages call @name; with @roots, also its tree if it can. */
int saved_profile_read(struct summary *summary, const char *path, const char *name,
		       const enum tree_roots *roots, struct ranking ranking,
		       const struct warning_sink *warnings, struct ptsight_error *error);

/** Adds up the reports at @paths. */
int saved_profiles_add_up(struct summary *summary, const struct names *paths,
			  struct ranking ranking, const struct warning_sink *warnings,
			  struct ptsight_error *error);

/**
 * Fills the tree of @summary, which has the rows of @report, if that holds all of its tree and
 * the names in it are enough to tell its functions apart. Returns false without memory.
 */
bool saved_tree_read(struct summary *summary, const json_t *report, enum tree_roots roots);
