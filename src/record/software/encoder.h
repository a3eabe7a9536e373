// Turns one thread's branch log into the PT packets that hardware would have written, plus hints.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"
#include "packet/feed.h"
#include "packet/hint.h"
#include "record/software/protocol.h"
#include "record/software/syscalls.h"
#include "record/software/tsc.h"

struct open_call {
	uint64_t return_vaddr, sp;
};

struct encoder {
	bool hints;
	bool holds_calls; // see enum log_kind; the caller sets it
	bool aligns_psb;  // to 8 bytes
	unsigned psb_period;
	bool failed;		 // memory ran out
	VECTOR(uint8_t) packets; // the caller takes them out
	struct feed *feed;	 // if not NULL, this gets them instead, as far as that saves time

	struct syscall_log syscalls; // the caller takes them out too

	bool running;
	uint64_t time_ns;
	uint64_t syscall_ns; // the start of the last one
	uint64_t last_ip;
	uint64_t outcomes; // the newest in the lowest bit
	unsigned outcome_count;
	int64_t psb_due; // the count of `packets` from which a PSB is due
	bool has_started;

	// Calls since the last hint. A decoder can follow their returns without help.
	VECTOR(struct open_call) calls;
	unsigned compressible; // how many of them are also on its return stack
	unsigned silent_calls; // since the last outcome or packet
	uint64_t landing_sp;   // of the last hint
	bool handler_is_next;
	bool may_lack_calls; // the runtime may hold some, and their returns could not follow a PSB
	// Another thread may need these packets decoded first: after a fork, or a switch of stacks.
	bool is_urgent;

	const struct tsc_scale *scale;	   // set by the caller if the log has LOG_TIME
	uint64_t branch_vaddr, branch_tsc; // of the last one
	struct margins branch_margins;	   // if that was a LOG_TIME
	uint64_t clock_cost_ps;		   // of each, likewise set by the caller
	unsigned clock_readings;	   // since the last TSC
};

/** Returns an encoder at the start of a stream for a ring of @ring_bytes, or 0 for none. */
struct encoder encoder_new(bool hints, uint64_t ring_bytes);

/** Makes the next packets start with a PSB, and suit such a ring. */
void encoder_restart(struct encoder *encoder, uint64_t ring_bytes);

/** Tells whether a ring of @ring_bytes needs a LOG_PLACE in each loop to have enough PSBs. */
bool encoder_needs_places(uint64_t ring_bytes);

/** Encodes whole entries from @log, and returns how many of the @size bytes they took. */
size_t encoder_add(struct encoder *encoder, const uint8_t *log, size_t size);

/** Says that the flow is at @vaddr, and at @time_ns unless that is 0. See HINT_PLACE. */
void encoder_add_place(struct encoder *encoder, uint64_t vaddr, uint64_t time_ns);

/** Adds a hint about that place. */
void encoder_add_hint(struct encoder *encoder, enum hint_kind kind, uint64_t value);

/** Writes out the outcomes that it holds back, and pads the packets to a multiple of 8 bytes. */
void encoder_flush(struct encoder *encoder);

/** Tells it that the caller has taken the packets. */
void encoder_clear(struct encoder *encoder);

void encoder_fini(struct encoder *encoder);
