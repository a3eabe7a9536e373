// Whether a running process can be taken over, as far as /proc tells.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/** Returns the number in the line @name of /proc/@tid/status, or -1. */
int64_t status_number(pid_t tid, const char *name);

/** Tells whether @tid is a zombie, or gone. */
bool thread_has_ended(pid_t tid);

/** Fails with the reason why ptrace does not take @tid. */
int status_explain_refusal(pid_t tid, struct ptsight_error *error);

/** Fails if @tid has a seccomp filter that might punish the runtime's system calls. */
int status_check_seccomp(pid_t tid, struct ptsight_error *error);

/** Fails if @tid is in another namespace of @kind, such as "ipc", than the caller. */
int status_check_namespace(pid_t tid, const char *kind, struct ptsight_error *error);

/**
 * Fails, with the cause and the remedy, unless @pid can be joined; it feels nothing of this.
 * Returns 1 if the runtime of a recorder that is gone must first be taken out of it.
 */
int status_check_process(pid_t pid, struct ptsight_error *error);
