// --comm: finding the processes that have some names.
#pragma once

#include "session/session.h"

/**
 * Reads the sideband of a stored input ahead, as a process is known by the name that it ends with.
 * It fails if none has any of the names.
 */
int session_find_named(struct session *session, struct ptsight_error *error);

/** Marks the names that the processes of @trace have now, and fails as that does. */
int selection_meet_names(struct selection *selection, const struct trace *trace,
			 struct ptsight_error *error);

/** Fails if a name has not been met in any trace. */
int selection_check_names(const struct selection *selection, struct ptsight_error *error);
