// Handing out streams, and waiting until all are read.
#include "record/software/consumers.h"

#include <stdio.h>

#include "base/thread.h"

#define WORTH_WAKING_BYTES (128ul << 10) // of a log

static int take_in_turn(void *context, const struct record *record, struct ptsight_error *error)
{
	struct consumers *all = context;
	pthread_mutex_lock(&all->sink_lock);
	int status = sink_take(all->sink, record, error);
	pthread_mutex_unlock(&all->sink_lock);
	return status;
}

/** A lane has compiled code for the threads that it has had before. */
static struct stream *take_stream(struct consumers *all, unsigned lane)
{
	size_t at = 0;
	while (at + 1 < all->waiting.count && all->waiting.items[at]->lane != lane)
		at++;
	struct stream *stream = all->waiting.items[at];
	all->waiting.items[at] = all->waiting.items[--all->waiting.count];
	return stream;
}

/** The caller holds the lock. */
static void work(struct consumers *all, unsigned lane)
{
	while (all->waiting.count) {
		struct stream *stream = take_stream(all, lane);
		all->working++;
		pthread_mutex_unlock(&all->lock);

		struct ptsight_error error;
		stream->lane = lane;
		stream->sink_lock = &all->sink_lock;
		int status =
			stream_read_log(stream, &(struct sink){ take_in_turn, all }, false, &error);
		stream->sink_lock = NULL;

		pthread_mutex_lock(&all->lock);
		if (status < 0)
			all->failure = error;
		if (!--all->working && !all->waiting.count)
			pthread_cond_signal(&all->has_finished);
	}
}

static void *serve(void *context)
{
	const struct consumer *consumer = context;
	struct consumers *all = consumer->all;
	char name[16];
	snprintf(name, sizeof(name), "ptsight %u", consumer->lane);
	pthread_setname_np(pthread_self(), name);
	pthread_mutex_lock(&all->lock);
	while (!all->are_dismissed) {
		if (consumer->lane <= all->wanted)
			work(all, consumer->lane);
		if (!all->are_dismissed)
			pthread_cond_wait(&all->has_work, &all->lock);
	}
	pthread_mutex_unlock(&all->lock);
	return NULL;
}

static void start_threads(struct consumers *all)
{
	while (all->started < all->wanted) {
		struct consumer *consumer = &all->each[all->started];
		*consumer = (struct consumer){ all, .lane = all->started + 1 };
		if (thread_start(&consumer->thread, serve, consumer, 0))
			all->started++;
		else
			all->most = all->wanted = all->started;
	}
}

/** A new thread's first packets wait for its parent's, and so for the recorder's own thread. */
static bool is_worth_waking(const struct stream *stream)
{
	return stream->encoder.has_started &&
	       stream->log_head - stream->log_tail >= WORTH_WAKING_BYTES;
}

int consumers_read(struct consumers *all, struct stream *const *streams, size_t count,
		   const struct sink *sink, struct ptsight_error *error)
{
	size_t busy = 0;
	for (size_t i = 0; i < count; i++)
		busy += is_worth_waking(streams[i]);
	if (busy < 2 || !all->most)
		return 0;

	pthread_mutex_lock(&all->lock);
	bool has_room = vector_reserve(&all->waiting, busy);
	for (size_t i = 0; has_room && i < count; i++)
		if (is_worth_waking(streams[i]))
			all->waiting.items[all->waiting.count++] = streams[i];
	all->sink = sink;
	all->wanted = (unsigned)MIN(busy - 1, all->most);
	start_threads(all);
	pthread_cond_broadcast(&all->has_work);
	work(all, 0);
	while (all->working)
		pthread_cond_wait(&all->has_finished, &all->lock);
	pthread_mutex_unlock(&all->lock);
	if (!all->failure.code)
		return has_room;
	*error = all->failure;
	return error_code(error);
}

void consumers_fini(struct consumers *all)
{
	pthread_mutex_lock(&all->lock);
	all->are_dismissed = true;
	pthread_cond_broadcast(&all->has_work);
	pthread_mutex_unlock(&all->lock);
	for (unsigned i = 0; i < all->started; i++)
		pthread_join(all->each[i].thread, NULL);
	vector_fini(&all->waiting);
}
