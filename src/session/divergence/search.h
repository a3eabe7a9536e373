// Finding the first branch that went differently in two runs.
#pragma once

#include "result/divergence.h"
#include "session/session.h"

/** The paths of the runs are set. With @allows_gaps, partial runs are compared as they are. */
int divergence_find(struct session *session, bool allows_gaps, struct divergence *divergence,
		    struct ptsight_error *error);
