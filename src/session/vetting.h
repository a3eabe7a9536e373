// Finding out from the packets whether files without a build ID are the ones that ran.
//
// Another build decodes too, for a few blocks at a time, and gives counts to code that never ran.
// So a trial decodes the whole trace, and a file that it refutes is treated as missing.
#pragma once

#include "session/session.h"

/** Tells whether there are gaps of the kinds that a wrong file makes. */
static inline bool summary_doubts_code(const struct summary *summary)
{
	return summary->gaps[GAP_MISMATCH] || summary->gaps[GAP_MISSING_CODE];
}

/**
 * Runs the trials for the input of @session, which is open, unless they have been run or the input
 * cannot be read again. Returns 1 if a file has been refuted: the session must then start anew.
 */
int vet_files(struct session *session, struct ptsight_error *error);

/** Fails if the packets refute a file that was decoded, as no trial could be run. */
int vet_afterwards(const struct session *session, const struct summary *summary,
		   struct ptsight_error *error);
