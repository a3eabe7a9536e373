// Where in the flow each event happened. The decoder meets a HINT_EVENT with the event's time, and
// the stack there waits in its thread's queue until the merge of events asks for it.
#pragma once

#include "event/merge.h"
#include "session/session.h"

/** A function on some stack, and where in it the flow stands. */
struct event_frame {
	uint32_t function;
	bool has_point;		 // not if it has jumped away, or stands for a signal
	bool is_after;		 // the point follows the instruction that matters, such as a call
	struct code_point point; // whose function may be another
};

struct event_place {
	uint64_t time;	       // its low bits
	uint64_t instructions; // that the thread had run
	uint32_t depth;
	uint32_t omitted;  // outer frames beyond those
	uint32_t frames[]; // the innermost first
};

/** Set the first fields, and give it to event_places_choose(). */
struct event_places {
	uint64_t max_depth;
	bool has_syscalls;     // among the events
	const bool *is_paused; // while this is true, no places are kept; or NULL
	VECTOR(struct event_frame) frames;
	struct map frames_by_key;
	struct map queues; // by tid
	uint64_t wanted_time;
	bool has_ended; // all of the flow has been decoded
};

/** Has @session fill @places once it is opened. */
void event_places_choose(struct event_places *places, struct session *session);

/**
 * Decodes the flow of @session up to @event, which must be later than the one before. Stores its
 * place until the next call, or NULL if the flow lacks it.
 */
int event_places_find(struct event_places *places, struct session *session,
		      const struct merged_event *event, const struct event_place **place,
		      struct ptsight_error *error);

void event_places_fini(struct event_places *places);
