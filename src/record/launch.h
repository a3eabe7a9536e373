// Starting a program in two steps, so that a back end can get hold of the process in between.
#pragma once

#include <limits.h>

#include "record/recorder.h"

struct child {
	pid_t pid;
	int channel; // for the caller to close
};

/** Stores the real path of the file that running @program would load, or fails as that would. */
int child_find_program(const char *program, char path[PATH_MAX], struct ptsight_error *error);

/** The same, with the path as PATH leads to it: a program may go by the name of a link. */
int child_search_path(const char *program, char path[PATH_MAX], struct ptsight_error *error);

/**
 * Stores the path of the support file @name: in PREFIX/lib/ptsight if this process's program is
 * installed in PREFIX/bin, or else beside it, as the build has them.
 */
int find_own_file(const char *name, char path[PATH_MAX], struct ptsight_error *error);

/** Forks a process that waits for child_release() before it runs the program. */
int child_fork(const struct recorder_options *options, struct child *child,
	       struct ptsight_error *error);

void child_release(const struct child *child);

/** Closes the channel of any child. One that @has_started runs on, and any other is ended. */
void child_close(const struct child *child, bool has_started);

/** Waits for the released child's exec, and fails with the reason if that did. */
int child_check_exec(const struct child *child, const char *program, struct ptsight_error *error);
