// The events of a stored trace, in the order of time: branches, tracepoints and gaps.
#ifndef PTSIGHT_TRACE_H
#define PTSIGHT_TRACE_H

#include <ptsight/ptsight.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What an event is. Each is a bit, so that several can be asked for. */
enum ptsight_kind {
	PTSIGHT_KIND_CALL = 1 << 0,   // a call instruction
	PTSIGHT_KIND_RETURN = 1 << 1, // a return instruction
	PTSIGHT_KIND_JUMP = 1 << 2,   // a jump that was taken, a tail jump too
	// A system call, an interrupt or a signal, the way back, or where tracing begins or ends.
	PTSIGHT_KIND_DIVERSION = 1 << 3,
	PTSIGHT_KIND_TRACEPOINT = 1 << 4,
	PTSIGHT_KIND_GAP = 1 << 5, // something is missing here; these always come
};

enum ptsight_flag {
	PTSIGHT_FLAG_CONDITIONAL = 1 << 0,
	PTSIGHT_FLAG_INDIRECT = 1 << 1,	    // a call or jump through a register or memory
	PTSIGHT_FLAG_SYSTEM = 1 << 2,	    // a system call, or the return from one
	PTSIGHT_FLAG_ASYNCHRONOUS = 1 << 3, // the instruction at `from` has not run
	PTSIGHT_FLAG_TRACE_BEGIN = 1 << 4,
	PTSIGHT_FLAG_TRACE_END = 1 << 5,
	PTSIGHT_FLAG_SPAN_BEGIN = 1 << 6, // of a tracepoint
	PTSIGHT_FLAG_SPAN_END = 1 << 7,
};

/** An address in the traced process. It never grows. The strings last as long as the trace. */
struct ptsight_place {
	uint64_t vaddr;		       // PTSIGHT_UNKNOWN, as for code that is not traced
	const char *module, *function; // as a profile names them; each is NULL if it is not known
	int64_t function_offset;       // negative in a part that lies before the function's entry
};

enum ptsight_type {
	PTSIGHT_VALUE_SIGNED,
	PTSIGHT_VALUE_UNSIGNED,
	PTSIGHT_VALUE_REAL,
	PTSIGHT_VALUE_TEXT,
};

/** A value of a tracepoint. It never grows. */
struct ptsight_field {
	const char *name; // "arg0" to "arg3" where the tracepoint has no names
	uint32_t type;	  // an enum ptsight_type, which tells the member below
	uint32_t count;	  // of numbers: 1 unless it is an array; or of bytes before the text's NUL
	union {
		const int64_t *signeds;
		const uint64_t *unsigneds;
		const double *reals;
		const char *text;
	};
};

struct ptsight_event {
	uint32_t kind;		// one enum ptsight_kind
	uint32_t flags;		// of enum ptsight_flag; ignore any others
	uint32_t pid, tid, cpu; // each may be PTSIGHT_NO_ID
	uint32_t field_count;
	uint64_t time_ns;      // the latest that the trace has told, or PTSIGHT_UNKNOWN
	uint64_t instructions; // that the thread has run, this branch too; or PTSIGHT_UNKNOWN

	// Of a branch. A gap in a thread's flow has in `from` where that left off.
	struct ptsight_place from, to;

	// What these point at lasts until the next read.
	const char *name;   // of a tracepoint; or the kind of a gap, such as "overflow"; or NULL
	const char *reason; // of a gap, for people; or NULL
	const struct ptsight_field *fields;
};

struct ptsight_trace;

/**
 * Opens the trace at @path for its events of the @kinds, which fails with ENODATA if it can have
 * none of those.
 */
int ptsight_trace_open(const char *path, uint32_t kinds,
		       const struct ptsight_trace_options *options, struct ptsight_trace **out,
		       struct ptsight_error *error);

/**
 * Stores up to @capacity events of @event_size bytes each, and returns how many: 0 only at the end,
 * or a negative errno value. Damaged or lost trace is an event, and not an error.
 */
ssize_t ptsight_trace_read(struct ptsight_trace *trace, struct ptsight_event *events,
			   size_t event_size, size_t capacity, struct ptsight_error *error);

/** @trace may be NULL. */
void ptsight_trace_close(struct ptsight_trace *trace);

#ifdef __cplusplus
}
#endif

#endif
