// Two runs side by side, and the gate that judges their difference.
#pragma once

#include "result/comparison.h"

#define SIDE_LETTERS "AB"

/** What remains of one of the two inputs, besides its functions. */
struct run_facts {
	const char *path; // as the user gave it
	char *command, *backend;
	char *page_figures;	   // if the diff `wants_page`
	char totals[TOTALS_BYTES]; // in words
	struct completeness completeness;
	struct conditions conditions;
	uint64_t command_hash;
	bool has_races; // a process had several threads
};

static inline bool run_has_lower_bounds(const struct run_facts *run)
{
	return completeness_set(&run->completeness) & LOSSY_OMISSIONS;
}

enum check_kind {
	CHECK_RUN,	// all instructions
	CHECK_MODULE,	// those in a module
	CHECK_TOTAL,	// those in a function and its callees
	CHECK_FUNCTION, // a function's own, for --fail-function-above
};

enum verdict {
	VERDICT_PASS,
	VERDICT_FAIL,
	VERDICT_UNKNOWN,
};

struct check {
	enum check_kind kind;
	const char *name, *module; // or NULL
	struct change instructions;
	double limit;
	uint64_t noise; // how much of the growth need not come from the code; see noise.h
	enum verdict verdict;
};

struct gate {
	// From the options. A negative limit is none.
	double limit, function_limit;
	double min_percent; // of all instructions before: less growth of a function does not count
	bool allows_gaps;

	VECTOR(struct check) checks; // of the functions, only those that do not pass
	enum verdict verdict;
	struct ptsight_error doubt; // why it is unknown
};

struct diff {
	struct names symbols, modules;	     // the filters; it does not own them
	const struct warning_sink *warnings; // or NULL
	bool wants_page;		     // see render/export/html/html.h
	struct run_facts runs[SIDES];
	struct map found_ids; // of --tid and --pid, by key_of_pair(is_pid, id)
	struct comparison comparison;
	struct gate gate;
};

static inline bool gate_is_set(const struct gate *gate)
{
	return gate->limit >= 0 || gate->function_limit >= 0;
}

/** These tell whether the function passes --module, and --symbol too. */
bool diff_has_module_of(const struct diff *diff, const struct compared *function);
bool diff_shows(const struct diff *diff, const struct compared *function);

/** Fills in the gate's checks and its verdict. It passes only on figures that are known. */
int diff_judge(struct diff *diff, struct ptsight_error *error);

void auto_diff(struct diff *diff);
