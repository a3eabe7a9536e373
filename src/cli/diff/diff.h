// The parts of ptsight diff.
#pragma once

#include "base/text.h"
#include "cli/print.h"
#include "result/comparison.h"

#define SIDE_LETTERS "AB"

/** What remains of one of the two inputs, besides its functions. */
struct run_facts {
	const char *path; // as the user gave it
	char *command, *backend;
	char totals[TOTALS_BYTES]; // in words
	struct completeness completeness;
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

/** From the best to the worst. */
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
	enum verdict verdict;
};

struct gate {
	// From the options. A negative limit is none.
	double limit, function_limit;
	double min_percent; // of all instructions before: less growth of a function does not count
	bool allows_gaps;

	VECTOR(struct check) checks; // of the functions, only those that fail
	enum verdict verdict;
	struct ptsight_error doubt; // why it is unknown
};

struct diff {
	struct session session; // reads each input in turn, and has the filters
	struct run_facts runs[SIDES];
	struct map found_ids; // of --tid and --pid, by key_of_pair(is_pid, id)
	struct comparison comparison;
	struct gate gate;
};

static inline bool gate_is_set(const struct gate *gate)
{
	return gate->limit >= 0 || gate->function_limit >= 0;
}

// inputs.c

/** Reads and compares both inputs, and fails if a filter means nothing in either. */
int diff_read(struct diff *diff, struct ptsight_error *error);

/** These tell whether the function passes --module, and --symbol too. */
bool diff_has_module_of(const struct diff *diff, const struct compared *function);
bool diff_shows(const struct diff *diff, const struct compared *function);

// gate.c

int diff_judge(struct diff *diff, struct ptsight_error *error);

/** Says on stderr how the gate has decided. */
void diff_tell_verdict(const struct diff *diff);

// print.c

/** These write a change with its sign, such as "+1,200" and "+3.50%", and return @buffer. */
const char *change_text(char buffer[COUNT_TEXT_BYTES + 1], struct change change);
const char *change_percent_text(char buffer[COUNT_TEXT_BYTES + 1], struct change change);

#define CHANGE_TEXT(change) change_text((char[COUNT_TEXT_BYTES + 1]){ 0 }, change)
#define CHANGE_PERCENT_TEXT(change) change_percent_text((char[COUNT_TEXT_BYTES + 1]){ 0 }, change)

void diff_print_text(FILE *out, const struct diff *diff);

// json.c

void diff_print_json(FILE *out, const struct diff *diff);
