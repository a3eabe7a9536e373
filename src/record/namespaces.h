// What differs for a process in other namespaces: its ids and its clock.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/** Tells whether the namespace of @kind, such as "ipc", that @tid is in is the caller's. */
bool namespace_is_ours(pid_t tid, const char *kind);

/** Tells whether @tid, or its next child, has other ids or another clock than the caller. */
bool namespaces_nest(pid_t tid);

/** Returns the id that @tid knows itself by, or @tid if it is gone. */
pid_t namespace_own_id(pid_t tid);

/** Returns the id that @child has for a process as deep as @parent, or 0. */
pid_t namespace_id_for(pid_t child, pid_t parent);

/**
 * Returns the task that calls itself @own_id, and has just been started by the process @parent; or
 * 0. @is_known tells those that were found before.
 */
pid_t namespace_find_child(pid_t parent, pid_t own_id, bool is_thread,
			   bool (*is_known)(const void *context, pid_t tid), const void *context);

/** Returns how far CLOCK_MONOTONIC is ahead of the caller's in the children of @tid. */
int64_t namespace_clock_offset_ns(pid_t tid);
