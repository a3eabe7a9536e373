// The instruction log. Offsets count from the end, so a supplier decodes its thread twice: once to
// count the instructions, and once, a piece at a time, to hand out those that are wanted.
#pragma once

#include <ptsight/log.h>

#include "trace/trace.h"

struct log_supplier {
	size_t context_bytes;
	/** Decodes a little more, for log_ran() and log_lost(). Returns 1, or 0 at the end. */
	int (*step)(struct ptsight_log *log, struct ptsight_error *error);
	void (*close)(void *context);
};

/** Instructions of one block, or a gap. */
struct log_run {
	struct place place;
	unsigned skipped, count;
	const char *gap;
};

struct ptsight_log {
	const struct log_supplier *supplier;
	void *context; // the supplier's, zeros at first
	uint64_t offset, count;
	bool is_latest;

	const struct trace *trace; // the supplier sets it
	bool is_chosen;
	const char *last_gap; // that is yet to be handed out, or NULL

	// These count instructions from where the supplier starts.
	uint64_t total;
	uint64_t first, end; // of those that are wanted
	uint64_t decoded, delivered;

	VECTOR(struct log_run) runs; // decoded, and wanted
	size_t next_run;
	struct block_cursor cursor; // within that run, if `done` is not 0
	unsigned done;
};

DEFINE_AUTO(ptsight_log, ptsight_log_close)

int log_new(const struct ptsight_log_options *options, const struct log_supplier *supplier,
	    struct ptsight_log **out, struct ptsight_error *error);

/** Ends the counting. @last_gap follows the last instruction, unless it is NULL. */
int log_choose(struct ptsight_log *log, uint64_t total, const char *last_gap,
	       struct ptsight_error *error);

/** A listener's functions, with the log as their context. Until log_choose() they only count. */
void log_ran(void *context, struct place place, unsigned count, enum way way);
void log_lost(void *context, enum gap_kind kind);
