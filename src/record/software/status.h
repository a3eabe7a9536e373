// Whether a running process can be taken over, as far as /proc tells.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/** Tells whether @tid is a zombie, or gone. */
bool thread_has_ended(pid_t tid);

/** Fails with the reason why ptrace does not take @tid. */
int status_explain_refusal(pid_t tid, struct ptsight_error *error);

/** Tells whether @tid has seccomp filters beyond the caller's, which let the runtime work. */
bool status_is_confined(pid_t tid);

/**
 * Fails, with the cause and the remedy, unless @pid can be joined; it feels nothing of this.
 * Returns 1 if the runtime of a recorder that is gone must first be taken out of it.
 */
int status_check_process(pid_t pid, struct ptsight_error *error);
