// A temporary folder, which is the current one for the tools and the QEMU that run in it.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/warning_sink.h"

#define MAX_WORK_BYTES 256

/** Its path is safe in a makefile. All zeros is none. */
struct work {
	char folder[MAX_WORK_BYTES];
	const struct warning_sink *warnings; // set by the caller; it gets what the tools say
};

int work_open(struct work *work, struct ptsight_error *error);

/** Removes it with all that it holds. */
void auto_work(struct work *work);

/** Returns the path of a file in the folder, as FORMATTED() does. */
#define WORK_PATH(work, format, ...) FORMATTED("%s/" format, (work)->folder, ##__VA_ARGS__)

/** Runs a tool, and reads all that it prints into @output. Returns its wait status, or an error. */
int work_run(const struct work *work, char *const *argv, struct text_file *output,
	     struct ptsight_error *error);

bool is_plain_path(const char *path);

/** Writes a file, which has its name only once it is whole. */
int save_file(const char *path, const void *bytes, size_t size, struct ptsight_error *error);
int copy_file(const char *from, const char *to, struct ptsight_error *error);
