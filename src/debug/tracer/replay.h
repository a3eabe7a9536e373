// What a tracer holds, as the records of a trace: for a file, or for the decoder.
#pragma once

#include "debug/tracer/state.h"

#define FIRST_TAIL_BYTES (16ul << 10) // of a ring, for the first try at its latest events
#define TAIL_GROWTH 4
#define CUT_REASON "the recorder lost the rest of the trace"

/** Sends a whole trace of the thread @only, or for NULL of all that have a ring. */
int replay_all(struct ptsight_tracer *tracer, const struct lifeline *only, const struct sink *sink,
	       struct ptsight_error *error);

/** The function of a sink that gives a record to a trace, and decodes all that it can. */
int replay_decode(void *trace, const struct record *record, struct ptsight_error *error);

/** The decoding of some packets of one thread, a piece at a time. It starts as zeros. */
struct playback {
	struct trace *trace;
	struct record rest; // the packets that are left
};

/**
 * Prepares to tell @listener, with @context, what ran in @packets, which must outlast the playback.
 * It needs only ran() and lost(), and reports a lack of memory in the graph's `failed`.
 */
int playback_open(struct playback *playback, const struct ptsight_tracer *tracer,
		  const struct lifeline *thread, struct ring_view packets, struct listener listener,
		  void *context, struct ptsight_error *error);

/** Decodes the next piece. Returns 1, or 0 if none was left. */
int playback_step(struct playback *playback, struct ptsight_error *error);

int playback_finish(struct playback *playback, struct ptsight_error *error);

/** Makes it all zeros again. */
void playback_close(struct playback *playback);
