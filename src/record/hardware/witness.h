// Seeing that the kernel has switched a thread's PT event off, of which it writes no record.
//
// An event writes sideband only while it is on. Both the PT event and the sideband's ask for the
// switches, so each comes twice in a row. One that comes alone is of a thread that was not traced.
#pragma once

#include "perfdata/record.h"

/** What a CPU's ring has last told of a switch. */
struct witness {
	uint32_t tid;
	bool ends;
	bool may_repeat; // it has come once
	bool must_repeat;
};

/** Tells whether the RECORD_SWITCH @record is the second of a pair, and if so takes it as that. */
static inline bool witness_confirm(struct witness *witness, const struct record *record)
{
	if (!witness->may_repeat || witness->tid != record->tid ||
	    witness->ends != record->turn.ends)
		return false;
	*witness = (struct witness){ 0 };
	return true;
}

/** Takes the first of a pair. Unless @is_traced, the PT event has a right to be off. */
static inline void witness_expect(struct witness *witness, const struct record *record,
				  bool is_traced)
{
	*witness = (struct witness){ record->tid, record->turn.ends, true, is_traced };
}

/** Tells, once, whether the last switch has lacked its twin, now that something else has come. */
static inline bool witness_take_absence(struct witness *witness)
{
	bool was_absent = witness->must_repeat;
	witness->must_repeat = false;
	return was_absent;
}
