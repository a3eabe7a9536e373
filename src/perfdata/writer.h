// Writing a trace as a perf.data file that is readable at every moment.
#pragma once

#include "base/temp_file.h"
#include "perfdata/record.h"

struct writer;

/** Opens @draft for a trace at @name. Whatever has that name is later kept as NAME.old. */
int writer_open_draft(struct draft *draft, const char *name, struct ptsight_error *error);

/** Writes to @draft, which must outlast it, up to @max_bytes. The caller publishes the draft. */
int writer_open(const struct draft *draft, uint64_t max_bytes, struct writer **out,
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
