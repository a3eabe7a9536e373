// Timing one thread's calls by the wall clock, as its stack opens and closes their frames.
#pragma once

#include "stack/durations.h"
#include "stack/slowest.h"
#include "stack/timeline.h"

#define UNKNOWN_TIME UINT64_MAX

/** A frame of the stack, other than a stub's or one within a function. */
struct timed_call {
	uint32_t depth; // its index in the stack
	uint32_t function, caller;
	bool is_call;
	bool is_timed;	// a call whose start was seen, and that has been on the stack since
	bool is_wanted; // for `slowest`
	bool is_cut;	// its end will not be seen
	uint64_t start_ns, start_net_ns;
	struct hindrance hindrance; // the stopwatch's at the start
	struct callees callees;
};

#define MAX_LULLS 8

/** A long time between two moves, during which the thread may have had no CPU. */
struct lull {
	uint64_t start_ns, net_ns;
};

struct stopwatch {
	const struct trace_thread *thread;
	// An analysis sets the one that it fills. With a lane, the others get nothing.
	struct durations *durations;
	struct slowest *slowest;
	struct lane *lane;

	uint64_t now_ns; // of the move at hand, or UNKNOWN_TIME
	uint64_t net_ns; // likewise, on a clock that stands still for the recorder's cost
	struct hindrance hindrance; // so far

	// The longest since the thread last read its CPU clock, which is when it learns of a
	// preemption.
	struct lull lulls[MAX_LULLS];
	bool is_accounted; // it has read that clock since the last move
	VECTOR(struct timed_call) timed_calls;
};

struct stack;

/** Sets the time of the move at hand. */
void stopwatch_advance(struct stopwatch *stopwatch, uint64_t now_ns, uint64_t net_ns);

/** The thread has read its CPU clock, and found that it was preempted for @ns since it last did. */
void stopwatch_account(struct stopwatch *stopwatch, uint64_t ns);

/** The top frame of @stack has just been opened. */
void stopwatch_open(struct stack *stack);

/** It has turned out to be a call. */
void stopwatch_start(struct stack *stack);

/** It is about to be closed. */
void stopwatch_close(struct stack *stack);

/** The ends of the calls from the index @depth up will not be seen. @stopwatch may be NULL. */
void stopwatch_abandon(struct stopwatch *stopwatch, size_t depth);

/** The starts of the open calls no longer count. */
void stopwatch_restart(struct stopwatch *stopwatch);

void stopwatch_fini(struct stopwatch *stopwatch);
