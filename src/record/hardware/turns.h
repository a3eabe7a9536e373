// A CPU's latest switches, held back in a flight recording until a snapshot needs them.
#pragma once

#include "perfdata/record.h"

struct turn {
	uint64_t time_ns;
	uint32_t pid, tid, other_pid, other_tid;
	bool ends;
};

struct turns {
	VECTOR(struct turn) all; // by time
};

/** Holds a RECORD_SWITCH, and at least the @kept before it. Returns false without memory. */
bool turns_hold(struct turns *turns, const struct record *record, size_t kept);

/** Sends the switches that packets from @time_ns on need, and forgets the rest. */
int turns_send(struct turns *turns, uint32_t cpu, uint64_t time_ns, const struct sink *sink,
	       struct ptsight_error *error);
