// A progress bar on stderr, for work that turns out to be long, and only on a terminal.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
	uint64_t start_ns, due_ns; // all ones if it is never due
	bool is_shown;
};

struct progress progress_begin(void);

/** @context is the bar. It is cheap to call often. @all_bytes is 0 if that is not known. */
void progress_show(void *context, uint64_t done_bytes, uint64_t all_bytes);

/** Takes the bar off the screen. */
void auto_progress(struct progress *progress);
