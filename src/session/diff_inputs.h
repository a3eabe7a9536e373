// Reading the two runs of a comparison.
#pragma once

#include "result/diff.h"
#include "session/session.h"

/**
 * Reads the paths of @diff in turn with @session, which must outlast it, and compares them. Fails
 * if a filter means nothing in either.
 */
int diff_read(struct session *session, struct diff *diff, struct ptsight_error *error);
