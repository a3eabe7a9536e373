// A tracer, for the files that make it up.
#pragma once

#include <ptsight/tracer.h>

#include "base/cleanup.h"
#include "debug/tracer/journal.h"
#include "record/software/ring.h"
#include "trace/trace.h"

#define MIN_RING_BYTES PAGE_BYTES
#define MAX_RING_BYTES (1ul << 30)

/** A thread of the process, traced or not. */
struct lifeline {
	uint32_t tid;
	char name[THREAD_NAME_BYTES + 1];
	uint64_t start_ns;
	uint64_t exit_ns; // 0 while it lives

	struct packet_ring ring;   // its limit is 0 unless the thread is traced
	uint64_t reference_tsc;	   // a whole one near those in the ring
	bool is_cut;		   // the thread ran on after the last packet
	char *problem;		   // why it is not traced although all threads are to be, or NULL
	struct follower *follower; // the hardware's events, or NULL
};

/** Where packets come from. All functions but close() may be NULL. */
struct supplier {
	const char *backend; // as a trace names it
	const char *description;

	/** Brings the threads and the journal up to date. */
	int (*update)(struct ptsight_tracer *tracer, struct ptsight_error *error);
	/** Starts to trace a thread, whose ring has its limit. */
	int (*start)(struct ptsight_tracer *tracer, struct lifeline *thread,
		     struct ptsight_error *error);
	/** The user has started @tid, which may be PTSIGHT_ALL_THREADS. */
	void (*started)(struct ptsight_tracer *tracer, uint32_t tid);
	void (*stop)(struct lifeline *thread);
	/** Brings the ring of a thread up to date; false without memory. */
	bool (*fetch)(struct lifeline *thread);
	void (*close)(void *context);
};

struct ptsight_tracer {
	const struct supplier *supplier;
	void *context; // the supplier's

	uint32_t pid; // 0 until it is known
	struct setup setup;
	char *command;			   // or NULL
	VECTOR(struct lifeline *) threads; // in the order of their start
	uint64_t all_ring_bytes;	   // for threads yet to start, or 0

	struct journal journal;
	uint64_t compacted_bytes; // of the journal, when that was last done
	uint64_t floor_ns;	  // older packets have lost their code
};

DEFINE_AUTO(ptsight_tracer, ptsight_tracer_close)

static inline bool is_traced(const struct lifeline *thread)
{
	return thread && thread->ring.limit;
}

// tracer.c

/** Returns the living thread @tid, or NULL. */
struct lifeline *tracer_find(const struct ptsight_tracer *tracer, uint32_t tid);

/** Likewise, but adds it if need be, traced if all are to be. Returns NULL without memory. */
struct lifeline *tracer_meet(struct ptsight_tracer *tracer, uint32_t tid, uint64_t time_ns);

/** Where only records tell of threads, the debugger may know of one first, and that is added. */
struct lifeline *tracer_find_or_trust(struct ptsight_tracer *tracer, uint32_t tid);

/** Notes the end of a thread. Its ring is kept for a while. */
void tracer_retire(struct ptsight_tracer *tracer, struct lifeline *thread, uint64_t time_ns);

/** Drops the thread at @index, with its ring. */
void tracer_forget(struct ptsight_tracer *tracer, size_t index);

/** Fails unless the ring of some thread, living or not, is there or is to come. */
int tracer_check_active(const struct ptsight_tracer *tracer, struct ptsight_error *error);

/** Returns the size of the ring that stands for @wanted_bytes. */
uint64_t tracer_round_ring(uint64_t wanted_bytes);

// packets.c

/** Stores the packets of a traced thread that can be decoded, until the next record or update. */
int tracer_view(struct ptsight_tracer *tracer, struct lifeline *thread, struct ring_view *view,
		struct ptsight_error *error);

/** Returns the end of @view from a PSB on: about @size bytes or more, unless that is all of it. */
struct ring_view view_tail(struct ring_view view, size_t size);

/** Adds a record to the journal, which it keeps within bounds. */
int tracer_note(struct ptsight_tracer *tracer, const struct record *record,
		struct ptsight_error *error);
