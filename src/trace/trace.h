// A trace as it comes in, from a file or a live recorder: joins each thread's packets with its
// process's code and time, and decodes them for an observer.
#pragma once

#include "flow/decoder.h"
#include "perfdata/record.h"

#define THREAD_NAME_BYTES 16

enum decoder_choice {
	DECODER_BEST,
	DECODER_SCALAR,	   // the fast walk, without AVX2
	DECODER_REFERENCE, // plain packets, and one instruction at a time
};

struct trace_thread {
	uint32_t pid, tid;
	char name[THREAD_NAME_BYTES + 1];
	void *context; // the observer's, and the listener's

	struct trace *trace;
	struct decoder *decoder; // NULL before its first packets and after its end
	uint32_t stream;
	uint64_t stream_offset;
	uint64_t reference_tsc;
};

/** What analyses a trace. Functions that return false have run out of memory. */
struct observer {
	void *context;
	struct listener listener;

	/** Sets the thread's context, before its first packets. */
	bool (*thread_started)(void *context, struct trace_thread *thread);
	/** The thread's program is over; after an exec its next one follows, unless @for_good. */
	bool (*program_ended)(void *context, struct trace_thread *thread, bool for_good);
	/** Code has been mapped, and none of it decoded yet through this mapping. */
	bool (*mapped)(void *context, const struct mapping *mapping);
};

struct trace {
	struct modules modules;
	struct graph *graph;
	struct observer observer;

	char *backend; // NULL for raw PT
	char *command; // or NULL
	VECTOR(struct trace_thread *) threads;
	uint64_t trace_bytes;
	uint64_t first_time_ns, last_time_ns; // both 0 if the trace has no clock

	// Gaps between threads' packets; those within them go to the listener.
	uint64_t losses;
	const char *loss_reason; // of the latest one
	bool ended;		 // the end marker has come
	bool children_left;	 // it says that processes of the program ran on

	enum tokeniser_kind tokeniser;
	struct tsc_clock clock;
	struct workspace *workspace;
	struct map threads_by_tid;
	struct map processes_by_pid;
	VECTOR(struct process *) processes;
	VECTOR(uint8_t) kept_file; // the pieces so far
	uint64_t kept_file_size;
	uint64_t stamps;
};

int trace_new(const char *symfs, enum decoder_choice choice, struct trace **out,
	      struct ptsight_error *error);
void trace_free(struct trace *trace);
DEFINE_AUTO(trace, trace_free)

/** Takes the next record. The observer must be set. This is the function of a `struct sink`. */
int trace_take(void *trace, const struct record *record, struct ptsight_error *error);

/** Maps @module into process @pid, as a RECORD_MAP does for a path. */
int trace_map_module(struct trace *trace, uint32_t pid, struct mapping mapping,
		     struct ptsight_error *error);

/** Counts a gap outside any thread's packets. @reason must outlast the trace. */
void trace_note_loss(struct trace *trace, const char *reason);

/** Ends every thread, after the last record. */
int trace_finish(struct trace *trace, struct ptsight_error *error);
