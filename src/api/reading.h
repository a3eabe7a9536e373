// What the readers of a stored trace share: a session that is set up from the public options.
#pragma once

#include "session/session.h"

// Of packets at a time, where what they decode to waits in memory for the caller.
#define STEP_BYTES 1024

/** All zeros may be released. */
struct reading {
	struct session session;
	char *path, *symfs; // copies, which the session points at
};

/** Checks the options and the path, and leaves the session to be opened. */
int reading_init(struct reading *reading, const char *path,
		 const struct ptsight_trace_options *options, struct ptsight_error *error);

/** Once all is read, fails as the commands do: for a rebuilt file, or an unknown thread. */
int reading_check(struct reading *reading, struct ptsight_error *error);

/** Fails if the session, which is open, has only samples of the flow. */
int reading_need_flow(const struct reading *reading, struct ptsight_error *error);

void reading_fini(struct reading *reading);

static inline uint64_t figure_if(bool is_known, uint64_t figure)
{
	return is_known ? figure : PTSIGHT_UNKNOWN;
}
