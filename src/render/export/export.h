// Writing a summary for another tool. Each format is a file or folder here, and a row of the
// table in cli/export.c. Those that follow the flow as it is decoded are in script/.
#pragma once

#include "base/temp_file.h"
#include "render/display.h"

struct export_job {
	const struct summary *summary;
	const struct display *display; // has --module, and takes the warnings for the user
	FILE *out;
	const char *file_path; // of that, for a library that opens it itself; or NULL
	const char *path;      // as the user has named it
	char remark[256];      // on what has been written, for the user; or empty
};

struct exporter {
	const char *name;
	bool (*is_at)(const char *path); // tells whether a file is an earlier export

	/** It may stop early, and succeed, once a write has failed. */
	int (*write)(struct export_job *job, struct ptsight_error *error);

	bool has_contexts, has_instructions; // what the summary's tables must hold for it
	bool takes_samples;		     // branch stacks will do for the flow
	bool takes_rows;		     // and so will a summary that has no tables
	bool takes_modules;		     // it covers only some, which --module can choose
	bool is_report; // for people: it takes all filters of one, and has programs and scripts
};

extern const struct exporter callgrind_exporter, html_exporter, lcov_exporter,
	llvm_profile_exporter, pprof_exporter, sqlite_exporter;

/** Tells, for the file, all that its figures lack. A whole run that exits with 0 has none. */
static inline void export_send_caveats(const struct export_job *job,
				       const struct warning_sink *warnings)
{
	char list[OMISSION_LIST_BYTES];
	if (*completeness_list(&job->summary->completeness, LOSSY_OMISSIONS, list))
		send_warning(warnings, "partial run, so counts are lower bounds: %s", list);
	summary_explain_fully(job->summary, warnings);
}
