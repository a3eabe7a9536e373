// What the plain path's files share. Intel SDM volume 3, "Intel Processor Trace", sections 4.1 and
// 4.2.
#pragma once

#include "flow/decoder.h"

#define MAX_CALLS_BEFORE (1u << 20) // more than the recorder ever has between two packets

enum progress {
	ADVANCED,
	NEEDS_BYTES,
	PAUSED,
};

static inline bool at_token(const struct decoder *d)
{
	return d->position == d->token->position;
}

/** Tells whether more outcomes come first than any CPU would defer a TIP past. */
static inline bool is_token_too_late(const struct decoder *d)
{
	return d->token->position - d->position > MAX_WAITING_OUTCOMES;
}

static inline uint64_t take_token(struct decoder *d)
{
	d->silent_steps = 0;
	return d->token++->value;
}

static inline void report_departure(struct decoder *d, bool ends_trace)
{
	if (d->listener->departed)
		d->listener->departed(d->context, d->left, d->target, ends_trace);
}

// stopped.c

/** Reports the note that waits, if there is one, as being at @vaddr. */
void report_note(struct decoder *d, uint64_t vaddr, bool is_exact);

/** Takes one token, or one step, while the flow is not running. */
enum progress step_stopped_flow(struct decoder *d);

/** Takes the next token if it says nothing about the flow itself. */
bool take_aside(struct decoder *d);

enum progress lose(struct decoder *d, enum gap_kind kind);

/** A return leads to a call that an earlier gap has hidden, which says nothing against the code. */
enum progress lose_return(struct decoder *d);

/** The next token does not fit. It may itself report a loss. */
enum progress lose_at_token(struct decoder *d);

/** No return is compressed against a call from before a PSB, so earlier gaps no longer matter. */
void note_psb(struct decoder *d);

// running.c

/** Takes one token, or runs one block. */
enum progress step_running(struct decoder *d);
