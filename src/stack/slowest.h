// The slowest calls of one function, each with a small tree of what it called.
#pragma once

#include "trace/trace.h"

#define CALLEE_LEVELS 3

/** A function at one place in a call's tree. Links are one more than an index, or 0 for none. */
struct callee {
	uint32_t function;
	uint32_t first_child, next_sibling;
	uint64_t calls, time_ns;
};

struct callees {
	VECTOR(struct callee) all;
	uint32_t first; // of those that the call made itself
};

/** What has held a thread up, other than the program. */
struct hindrance {
	uint64_t preempted_ns; // part of a call's duration
	uint64_t recorder_ns;  // stalls of the software recorder, which are left out of that
};

struct slow_call {
	const struct trace_thread *thread;
	uint32_t function, caller;
	uint64_t start_ns, end_ns;
	uint64_t duration_ns; // without the recorder's cost
	struct hindrance hindrance;
	struct callees callees;
};

struct slowest {
	const char *name; // as typed
	size_t limit;	  // 0 for none
	uint64_t offered;
	VECTOR(struct slow_call) calls;
	uint64_t floor_ns;   // a faster call cannot be among the slowest any more
	struct map verdicts; // by function: whether it has the name
};

/** Counts @calls and @time_ns at the end of a @path of @length functions; false without memory. */
bool callees_add(struct callees *callees, const uint32_t *path, size_t length, uint64_t calls,
		 uint64_t time_ns);

/** Returns the time of @call outside its callees. */
uint64_t slow_call_self_ns(const struct slow_call *call);

bool slowest_wants(struct slowest *slowest, const struct modules *modules, uint32_t function);

/** Takes over @call, with its callees; false without memory. */
bool slowest_offer(struct slowest *slowest, struct slow_call call);

/** Marks the calls of @thread that were open at @time_ns, a moment ago, as preempted for @ns. */
void slowest_mark_preempted(struct slowest *slowest, const struct trace_thread *thread,
			    uint64_t time_ns, uint64_t ns);

/** Leaves no more calls than the limit, the slowest first, and orders their callees likewise. */
void slowest_settle(struct slowest *slowest);

/** Forgets the calls, but not the name and the limit. */
void slowest_clear(struct slowest *slowest);
