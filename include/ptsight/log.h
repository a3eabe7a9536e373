// The instructions that a thread ran: in a stored trace, or with tracer.h in a debuggee.
#ifndef PTSIGHT_LOG_H
#define PTSIGHT_LOG_H

#include <ptsight/ptsight.h>

#ifdef __cplusplus
extern "C" {
#endif

/** In place of an offset: `count` - 1, or that of the oldest instruction if there are fewer. */
#define PTSIGHT_LOG_LATEST UINT64_MAX

/** A part of a thread's log. Offsets count back from its last instruction, which is at 0. */
struct ptsight_log_options {
	uint32_t size;	 // sizeof this struct as the caller compiled it
	uint64_t offset; // of the first instruction that is wanted
	uint64_t count;	 // of instructions, at most
};

/** An instruction, or a gap. The strings last as long as the log, and may hold any bytes. */
struct ptsight_log_entry {
	const char *gap; // why instructions are missing here; all else is then 0
	uint64_t offset;
	uint64_t vaddr;
	const char *module, *function;
	int64_t function_offset; // negative in a part that lies before the function's entry
	uint8_t length;
	uint8_t bytes[15];
	char text[128]; // in AT&T syntax
};

struct ptsight_log;

/**
 * Opens a part of a thread's log in the trace at @path. Without a `tid` among the @trace_options,
 * the thread is the trace's first. An offset beyond the log fails with ERANGE.
 */
int ptsight_log_open_file(const char *path, const struct ptsight_trace_options *trace_options,
			  const struct ptsight_log_options *options, struct ptsight_log **out,
			  struct ptsight_error *error);

/**
 * Stores up to @capacity entries of @entry_size bytes each, the oldest first, and returns how many:
 * 0 at the end, or a negative errno value.
 */
ssize_t ptsight_log_read(struct ptsight_log *log, struct ptsight_log_entry *entries,
			 size_t entry_size, size_t capacity, struct ptsight_error *error);

/** @log may be NULL. */
void ptsight_log_close(struct ptsight_log *log);

#ifdef __cplusplus
}
#endif

#endif
