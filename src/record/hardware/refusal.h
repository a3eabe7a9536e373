// Why the kernel said no: the setting, its value and the remedy. The codes are never ENOENT, EACCES
// or ENOEXEC, which stand for a program that cannot be run.
#pragma once

#include "record/hardware/kernel.h"
#include "record/hardware/machine.h"

#define PARANOID_COMMAND "sudo sysctl kernel.perf_event_paranoid=%d"
#define MLOCK_COMMAND "sudo sysctl kernel.perf_event_mlock_kb=%lu"

/** Returns the highest paranoid level that lets any user record so. */
static inline int paranoid_needed(bool system_wide, bool with_kernel)
{
	return system_wide ? 0 : with_kernel ? 1 : 2;
}

/** Explains errno after the event @what could not be opened. */
int refuse_event(const char *what, const struct perf_event_attr *attr, pid_t tid, int cpu,
		 struct ptsight_error *error);

/** Explains errno after rings of @bytes for each CPU could not be mapped; the code is ENOBUFS. */
int refuse_rings(size_t bytes, struct ptsight_error *error);

/** Appends the lock limit's settings, and the command that makes room for @bytes on each CPU. */
void refusal_add_lock_limit(size_t bytes, struct ptsight_error *error);
