// Writing a trace as a perf.data file that is readable at every moment.
#pragma once

#include "base/temp_file.h"
#include "perfdata/record.h"

struct writer;

/** Opens @temp for a trace at @name. Whatever has that name is later kept as NAME.old. */
int writer_open_temp_file(struct temp_file *temp, const char *name, struct ptsight_error *error);

/**
 * Writes to @temp, which must outlast it, up to @max_bytes. The caller publishes the temporary
 * file.
 */
int writer_open(const struct temp_file *temp, uint64_t max_bytes, struct writer **out,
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
