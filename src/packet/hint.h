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
	// The direct call or jump at this address has run, or the instruction that runs on into
	// another function. It stands in for a packet of its own.
	HINT_DIRECT_BRANCH = 10,
	// The flow has stopped after a tracepoint; the value is the low bits of its event's time.
	HINT_EVENT = 11,

	// The flow has reached the instruction at this address, or has stopped at the system call
	// there. The kinds up to HINT_WAKE follow it, and tell of the thread's time at that place.
	// Each value but an address is in nanoseconds.
	HINT_PLACE = 12,
	HINT_USER_TIME = 13,	 // a sample of the program's own CPU time
	HINT_KERNEL_TIME = 14,	 // a sample of the kernel's work for it
	HINT_RECORDER_TIME = 15, // what the recorder has taken of its time, here and elsewhere
	HINT_PREEMPTED = 16,	 // time that it was runnable and had no CPU
	HINT_STALL = 17,	 // with HINT_WALL_TIME: the recorder has held it up just here
	HINT_LOCK = 18,		 // the futex of the HINT_WAIT that follows
	HINT_WAIT = 19,		 // it sleeps from the last TSC on; see wait_hint_pack()
	HINT_WAKE = 20,		 // it has woken a waiter of this futex

	// With HINT_WALL_TIME, these two tell in picoseconds, as HINT_STALL does in nanoseconds,
	// how much of the time up to a TSC was the recorder's.
	HINT_CLOCK_COST = 21, // before each TSC from now on
	HINT_DISCOUNT = 22,   // before the next one, beyond that; 0 drops what is left of a ns

	// After a simulated core's first TIP.PGE: it has had no thread for the cycles so far.
	HINT_IDLE = 23,

	// After a HINT_PLACE: so much of the recorder's time was the thread's running while the
	// recorder had no CPU to take samples with.
	HINT_UNSAMPLED = 24,

	// The flow has stopped at a system call; the value is the low bits of its event's time.
	HINT_SYSCALL = 25,
};

static inline bool hint_is_of_time(enum hint_kind kind)
{
	return (kind >= HINT_PLACE && kind <= HINT_WAKE) || kind == HINT_UNSAMPLED;
}

static inline bool hint_is_of_event(enum hint_kind kind)
{
	return kind == HINT_EVENT || kind == HINT_SYSCALL;
}

/** Tells whether a stream with this hint has those of stack pointers wherever they are needed. */
static inline bool hint_shows_stack_hints(enum hint_kind kind)
{
	return kind != HINT_IDLE && !hint_is_of_event(kind) && kind != HINT_FORK &&
	       kind != HINT_FORK_CHILD;
}

#define SAMPLE_PERIOD_NS 200000ul // between two samples of CPU time, on average

// What a thread can wait in, beside the numbers of system calls.
#define WAIT_UNKNOWN 0x7fe
#define WAIT_PAGE_FAULT 0x7ff

#define WAIT_CAUSE_SHIFT 36
#define MAX_HINT_NS ((UINT64_C(1) << WAIT_CAUSE_SHIFT) - 1)
#define WAIT_GOES_ON (UINT64_C(1) << 47) // it is more of the thread's last wait

static inline uint64_t wait_hint_pack(uint32_t cause, uint64_t ns, bool goes_on)
{
	return (goes_on ? WAIT_GOES_ON : 0) | (uint64_t)cause << WAIT_CAUSE_SHIFT | ns;
}

static inline uint32_t wait_hint_cause(uint64_t value)
{
	return value >> WAIT_CAUSE_SHIFT & WAIT_PAGE_FAULT;
}

/** A stack pointer this close below a call's is in that call's frame, so a jump there needs no
 * hint. */
#define SMALL_FRAME_BYTES 1024

#define RETURN_STACK_ENTRIES 64 // the most calls that returns are compressed against

#define HINT_TAG 0xa7u // tells our MNT payloads from a CPU's
#define HINT_VALUE_BITS 48
#define HINT_VALUE_MASK ((UINT64_C(1) << HINT_VALUE_BITS) - 1)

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

/** An address of the kernel's has ones above the value. */
static inline uint64_t hint_vaddr(uint64_t payload)
{
	return (uint64_t)((int64_t)(payload << (64 - HINT_VALUE_BITS)) >> (64 - HINT_VALUE_BITS));
}
