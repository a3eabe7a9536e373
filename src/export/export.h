// Writing a trace for another tool. Each format is one file here, and a row in export.c.
#pragma once

#include <signal.h>

#include "analysis/event_filter.h"

#define MAX_EXPORT_FILES 2

struct export_job {
	struct event_merge *events;
	const struct event_filter *filter;
	const char *backend, *time_source;
	const volatile sig_atomic_t *is_cancelled;

	uint64_t event_count; // that have been written
};

struct exporter {
	const char *name;
	const char *files[MAX_EXPORT_FILES]; // in the folder that it makes
	const char *signature; // the start of the first, which tells an earlier export

	/** It may stop early, and succeed, once a write has failed or the job is cancelled. */
	int (*write)(struct export_job *job, FILE *const *files, struct ptsight_error *error);
};

extern const struct exporter ctf_exporter;

/** Finds the format called @name. */
int exporter_find(const char *name, const struct exporter **exporter, struct ptsight_error *error);

/** Writes the export beside @path, and moves it there once it is whole. */
int export_write(const struct exporter *exporter, struct export_job *job, const char *path,
		 struct ptsight_error *error);
