// Becoming the tracer of the threads of a running process.
#pragma once

#include "record/software/hold.h"

#define SEIZE_OPTIONS (PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD)

/**
 * Seizes the threads that are not held yet, and asks them to stop. Returns how many there were,
 * whether or not they still exist.
 */
int seize_others(struct hold *hold, struct ptsight_error *error);
