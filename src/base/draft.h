// A file that is written under another name, and takes its own only once it is whole.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

/** All zeros is closed. An open one must not be moved. */
struct draft {
	FILE *file; // has no descriptor of its own
	int fd;
	int write_error; // the errno of the first write that failed, which stdio would forget
	char path[PATH_MAX + sizeof(".XXXXXX")]; // of `file`; empty if that is a device or a pipe
	char target[PATH_MAX];			 // where any symbolic links lead
	const char *name;			 // as the user gave it
};

/** Starts a file for its owner alone. A device or a pipe at @name is written as it is. */
int draft_open(struct draft *draft, const char *name, struct ptsight_error *error);

/** Fails if anything could not be written, and otherwise replaces what was there. */
int draft_publish(struct draft *draft, struct ptsight_error *error);

/** Likewise, but leaves the file open, for an output that is read while it grows. Flush it first.
 */
int draft_show(struct draft *draft, struct ptsight_error *error);

/** Removes what has not been published. */
void auto_draft(struct draft *draft);

/** Tells whether both paths lead to one file, as when an output would replace an input. */
bool is_same_file(const char *one, const char *other);
