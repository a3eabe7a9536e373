// The log of a thread's ring, of which only as long a tail is decoded as the offset needs.
#include "debug/tracer/log.h"
#include "debug/tracer/replay.h"

struct ring_log {
	struct playback playback;
	uint8_t *packets;
};

static int step(struct ptsight_log *log, struct ptsight_error *error)
{
	return playback_step(&((struct ring_log *)log->context)->playback, error);
}

static void close_ring(void *context)
{
	struct ring_log *ring = context;
	playback_close(&ring->playback);
	free(ring->packets);
}

static int rewind_to(struct ptsight_log *log, const struct ptsight_tracer *tracer,
		     const struct lifeline *thread, struct ring_view tail,
		     struct ptsight_error *error)
{
	struct ring_log *ring = log->context;
	playback_close(&ring->playback);
	log->decoded = 0;
	TRY(playback_open(&ring->playback, tracer, thread, tail,
			  (struct listener){ .ran = log_ran, .lost = log_lost }, log, error));
	log->trace = ring->playback.trace;
	return 0;
}

/** Cuts @view down to a tail that goes back beyond the offset, if it can, and counts that. */
static int count_tail(struct ptsight_log *log, const struct ptsight_tracer *tracer,
		      const struct lifeline *thread, struct ring_view *view,
		      struct ptsight_error *error)
{
	struct ring_log *ring = log->context;
	for (size_t size = FIRST_TAIL_BYTES;; size *= TAIL_GROWTH) {
		struct ring_view tail = view_tail(*view, size);
		TRY(rewind_to(log, tracer, thread, tail, error));
		TRY(playback_finish(&ring->playback, error));
		if (tail.size == view->size || (log->decoded && log->decoded - 1 > log->offset)) {
			*view = tail;
			return 0;
		}
	}
}

int ptsight_log_open(struct ptsight_tracer *tracer, uint32_t tid,
		     const struct ptsight_log_options *options, struct ptsight_log **out,
		     struct ptsight_error *error)
{
	static const struct log_supplier supplier = { sizeof(struct ring_log), step, close_ring };
	AUTO(ptsight_log) struct ptsight_log *log = NULL;
	TRY(log_new(options, &supplier, &log, error));
	TRY(ptsight_tracer_update(tracer, error));
	struct lifeline *thread = tracer_find(tracer, tid);
	if (!is_traced(thread))
		return fail(error, ENODATA, "the thread with the id %u is not traced", tid);

	struct ring_view view;
	TRY(tracer_view(tracer, thread, &view, error));
	TRY(count_tail(log, tracer, thread, &view, error));
	TRY(log_choose(log, log->decoded, thread->is_cut ? CUT_REASON : NULL, error));

	struct ring_log *ring = log->context;
	TRY_MEMORY(ring->packets = malloc(view.size + 1), error);
	if (view.size)
		view.bytes = memcpy(ring->packets, view.bytes, view.size);
	TRY(rewind_to(log, tracer, thread, view, error));
	*out = TAKE(log);
	return 0;
}
