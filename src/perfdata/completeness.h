// All that makes a result less than the whole run, and how the run ended. Every view, export and
// gate takes its caveats from this one value.
#pragma once

#include "base/warning_sink.h"
#include "perfdata/record.h"

#define OMISSION_TEXT_BYTES 512
#define OMISSION_LIST_BYTES 256
#define ENDING_TEXT_BYTES 96

/** How a process ended. All zeros is unknown. */
struct ending {
	bool is_known;
	bool has_address; // of the fault that raised the signal
	int status;	  // that it exited with, unless there is a signal
	int signal;
	uint64_t address;
	uint32_t pid, tid; // that a crash struck, or 0
};

/** It owns no memory, and may be copied. All zeros is a whole run whose ending is unknown. */
struct completeness {
	struct {
		uint64_t count;
		char text[OMISSION_TEXT_BYTES]; // of the first, or empty if its kind says it all
	} omissions[OMISSIONS];

	struct ending ending;	// of the program; in a sum of runs, of the worst
	uint64_t failed_runs;	// that did not exit with 0; more than 1 only in a sum
	uint64_t child_crashes; // of its descendants
	struct ending first_child_crash;
};

/** A set of omissions has a bit for each. */
#define OMISSION_SET(kind) (1u << (kind))
#define ALL_OMISSIONS (OMISSION_SET(OMISSIONS) - 1)

/** What the reader's own options leave out. Within what they choose, counts are exact. */
#define CHOSEN_OMISSIONS (OMISSION_SET(OMISSION_THREADS) | OMISSION_SET(OMISSION_WINDOW))

/** Those after which more may have run than the counts say. */
#define LOSSY_OMISSIONS (ALL_OMISSIONS & ~CHOSEN_OMISSIONS & ~OMISSION_SET(OMISSION_RUNNING))

#define CUT_SHORT_TEXT "the file is cut short: the recorder was killed, or the copy is incomplete"

/** Says why a recording that ended for @reason lacks a part that was wanted, or returns NULL. */
const char *end_loss_text(enum end_reason reason);

/** Returns the name of @kind in JSON, such as "ended_early". */
const char *omission_key(enum omission kind);

/** Returns the kind called @key, or OMISSION_OTHER. */
enum omission omission_of_key(const char *key);

/** Counts @count more of @kind. The first @text that is not NULL is kept. */
void completeness_add(struct completeness *completeness, enum omission kind, uint64_t count,
		      const char *text);

/** Takes what any record of a trace tells. */
void completeness_take(struct completeness *completeness, const struct record *record);

/** Adds the run of @other, for a sum of profiles. @is_first is true if @sum has none yet. */
void completeness_join(struct completeness *sum, const struct completeness *other, bool is_first);

/** Forgets the omissions in @set. */
void completeness_clear(struct completeness *completeness, unsigned set);

/** Returns the set of the omissions that it has: 0 for a whole run. */
unsigned completeness_set(const struct completeness *completeness);

/** Returns the cause of the omission @kind, and its remedy. It may quote any bytes. */
const char *completeness_reason(const struct completeness *completeness, enum omission kind);

/** Names those of its omissions that are in @set, as in "attached, ended early"; returns @text. */
const char *completeness_list(const struct completeness *completeness, unsigned set,
			      char text[OMISSION_LIST_BYTES]);

/** Tells a line for each of its omissions that is in @set. */
void completeness_explain_omissions(const struct completeness *completeness, unsigned set,
				    const struct warning_sink *warnings);

/** Tells of each process that a signal killed, and @with_status of a status that is not 0. */
void completeness_explain_ending(const struct completeness *completeness, bool with_status,
				 const struct warning_sink *warnings);

/** Tells all of it, for a file that speaks for itself. A whole run that exits with 0 has none. */
void completeness_explain(const struct completeness *completeness,
			  const struct warning_sink *warnings);

static inline bool ending_is_failure(const struct ending *ending)
{
	return ending->status || ending->signal;
}

/** Tells whether @number is what a program's own mistake raises. */
bool signal_is_crash(int number);

/** Writes a name such as "SIGSEGV", and returns @text. */
const char *signal_name(int number, char text[ENDING_TEXT_BYTES]);

/** Writes what a process did, such as "exited with status 1", and returns @text. */
const char *ending_text(const struct ending *ending, char text[ENDING_TEXT_BYTES]);

#define ENDING_TEXT(ending) ending_text(ending, (char[ENDING_TEXT_BYTES]){ 0 })
