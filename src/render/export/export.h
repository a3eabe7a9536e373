// Writing a trace for another tool. Each format is a file or folder here, and a row in export.c.
#pragma once

#include <signal.h>

#include "analysis/event_filter.h"
#include "base/temp_file.h"
#include "session/session.h"

#define MAX_EXPORT_FILES 2

struct timeline_options {
	uint64_t min_duration;
	enum axis axis;	     // that it is on, unless it is 0
	uint64_t max_slices; // it is raised to keep to this; 0 for no limit
};

struct export_job {
	const char *trace_name;
	const char *backend, *time_source; // NULL if they are not known
	struct session *session;
	const struct warning_sink *warnings; // for the user

	// For a format of the flow, once all of it has been read.
	const struct profile *profile;
	const struct summary *summary;
	const char *file_path;	    // of its one file, for a library that opens it itself; or NULL
	const char *path;	    // as the user has named it
	const char *const *modules; // from --module
	size_t module_count;
	char remark[256]; // on what has been written, for the user; or empty

	// For a format of events.
	struct event_merge *events;
	const struct event_filter *filter;
	const volatile sig_atomic_t *is_cancelled;
	uint64_t event_count; // that have been written

	// For a timeline, which opens and decodes the session itself. It may have no `events`.
	struct timeline_options timeline;
	bool has_flow;
	uint64_t slice_count; // that have been written
};

struct exporter {
	const char *name;
	const char *files[MAX_EXPORT_FILES]; // in the folder that it makes; none if it makes a file
	const char *signature;		 // the start of the first, which tells an earlier export
	bool (*is_at)(const char *path); // tells that of a format that makes a file
	bool is_timeline;

	// What the profile must keep for it. A timeline, or a format of events, needs no profile.
	bool has_contexts, has_instructions;

	/** It may stop early, and succeed, once a write has failed or the job is cancelled. */
	int (*write)(struct export_job *job, FILE *const *files, struct ptsight_error *error);

	bool takes_samples; // branch stacks will do for the flow
	bool takes_modules; // it covers only some, which --module can choose
};

static inline bool exporter_is_of_profile(const struct exporter *exporter)
{
	return exporter->has_contexts || exporter->has_instructions;
}

extern const struct exporter ctf_exporter;
extern const struct exporter callgrind_exporter, pprof_exporter, lcov_exporter, sqlite_exporter;
extern const struct exporter llvm_profile_exporter, html_exporter, perfetto_exporter;

/** Tells, for the file itself, all that its figures lack. A whole run that exits with 0 has none.
 */
static inline void export_send_caveats(const struct export_job *job,
				       const struct warning_sink *warnings)
{
	char list[OMISSION_LIST_BYTES];
	if (*completeness_list(&job->summary->completeness, LOSSY_OMISSIONS, list))
		send_warning(warnings, "partial run, so counts are lower bounds: %s", list);
	session_explain_fully(job->session, job->summary, warnings);
}

/** An export that is a file replaces one of any format, and keeps anything else as NAME.old. */
extern const struct output_kind export_kind;

/** Finds the format called @name. */
int exporter_find(const char *name, const struct exporter **exporter, struct ptsight_error *error);

/** Writes the files of an export beside the folder @path, and moves them there once all are whole.
 */
int export_write_folder(const struct exporter *exporter, struct export_job *job, const char *path,
			struct ptsight_error *error);
