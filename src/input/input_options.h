// What to read, and how to decode it.
#pragma once

#include "input/source.h"

#define DEFAULT_TRACE "ptsight.data"
#define MAX_JOBS 4096

struct input_options {
	struct source_options source;
	const char *symfs;
	enum decoder_choice decoder;
	uint64_t jobs, range_bytes; // 0 if they are left to us
	bool force;
	bool is_vetted;	    // see session/vetting.h
	char copy_path[32]; // see input_use_copy()
	int kept_copy;	    // see input_keep_copy(); one more than a descriptor, or 0
};

static inline bool input_is_named(const struct input_options *input)
{
	return input->source.path || input->source.sideband;
}

/** Tells whether the input can be opened again, and read in any order. */
bool input_is_stored(const struct input_options *input);

/** Makes @input read @fd, a copy of the pipe called @name, which the caller keeps open. */
void input_use_copy(struct input_options *input, int fd, const char *name);

/** If @source is a pipe that has been copied to a file, makes @input own and read that copy. */
void input_keep_copy(struct input_options *input, const struct source *source);

/** Falls back on ptsight.data, or on perf.data if only that is there. */
void input_use_default(struct input_options *input);

void auto_input_options(struct input_options *input);
