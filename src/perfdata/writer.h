// Writing a trace as a perf.data file that is readable at every moment.
#pragma once

#include "perfdata/record.h"

struct writer;

/** Renames a file at @path that holds anything to PATH.old. */
int writer_keep_older(const char *path, struct ptsight_error *error);

/** Creates @path, after writer_keep_older(). It grows to @max_bytes at most. */
int writer_open(const char *path, uint64_t max_bytes, struct writer **out,
		struct ptsight_error *error);

/**
 * Adds a record; the first must be RECORD_HEADER.
 * At the size limit, or when the disk is nearly full, it fails with EFBIG or ENOSPC.
 * After any failure the file holds all that fitted, and later records are dropped.
 */
int writer_add(struct writer *writer, const struct record *record, struct ptsight_error *error);

uint64_t writer_size(const struct writer *writer);

/** Completes the file, and frees the writer whatever the result. */
int writer_close(struct writer *writer, struct ptsight_error *error);
