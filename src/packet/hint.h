// Hints: what the software recorder knows and PT cannot say. Each travels in an MNT packet, which
// other decoders skip, and bears on the next packet with an address. Freestanding.
//
// These values are part of the stored format: add kinds, and never change one.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum hint_kind {
	// The stack pointer before the call of an open frame. A series of these covers the frames
	// opened since the last series, outermost first, and ends with the innermost one.
	HINT_FRAME = 1,
	// The stack pointer at the target of a return or jump that may leave its frame unusually.
	HINT_LANDING = 2,
	// The target is the handler of the signal with this number.
	HINT_SIGNAL = 3,
	// The target is where a signal handler returned to; the value is the stack pointer there.
	HINT_SIGRETURN = 4,
	// The thread has entered a fork, which this value names.
	HINT_FORK = 5,
	// The thread is the child of the fork that this value names.
	HINT_FORK_CHILD = 6,
	// This many direct calls come before the next FUP. In a recursion without a conditional
	// branch, the FUP's address alone would fit every depth.
	HINT_CALLS_BEFORE = 7,
	// Tracing was off by the user's wish, so nothing is known of the stack any more.
	HINT_RESTART = 8,
	// After each PSB: a TSC precedes every call and return, and time counts while tracing is
	// off.
	HINT_WALL_TIME = 9,
	// The direct call or jump at this address has run. It stands in for a packet of its own.
	HINT_DIRECT_BRANCH = 10,
	// The flow has stopped after a tracepoint; the value is the low bits of its event's time.
	HINT_EVENT = 11,
};

/** A stack pointer this close below a call's is in that call's frame, so a jump there needs no
 * hint. */
#define SMALL_FRAME_BYTES 1024

#define HINT_TAG 0xa7u // tells our MNT payloads from a CPU's
#define HINT_VALUE_MASK ((UINT64_C(1) << 48) - 1)

static inline uint64_t hint_pack(enum hint_kind kind, uint64_t value)
{
	return (uint64_t)HINT_TAG << 56 | (uint64_t)(kind & 0xff) << 48 | (value & HINT_VALUE_MASK);
}

static inline bool payload_is_hint(uint64_t payload)
{
	return payload >> 56 == HINT_TAG;
}

static inline enum hint_kind hint_kind(uint64_t payload)
{
	return (enum hint_kind)(payload >> 48 & 0xff);
}

static inline uint64_t hint_value(uint64_t payload)
{
	return payload & HINT_VALUE_MASK;
}
