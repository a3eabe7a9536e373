// The threads of a tracer, and which of them are traced.
#include "base/sized.h"
#include "debug/tracer/fed.h"
#include "debug/tracer/state.h"

#define MAX_EXITED_RINGS 16

struct lifeline *tracer_find(const struct ptsight_tracer *tracer, uint32_t tid)
{
	vector_each(thread, &tracer->threads)
		if ((*thread)->tid == tid && !(*thread)->exit_ns)
			return *thread;
	return NULL;
}

uint64_t tracer_ring_bytes(const struct ptsight_tracer *tracer, uint32_t tid)
{
	const struct lifeline *thread = tracer_find(tracer, tid);
	return tid == PTSIGHT_ALL_THREADS ? tracer->all_ring_bytes
	       : thread			  ? thread->ring.limit
					  : 0;
}

static void stop_thread(const struct ptsight_tracer *tracer, struct lifeline *thread)
{
	if (tracer->supplier->stop)
		tracer->supplier->stop(thread);
	free(thread->ring.words);
	thread->ring = (struct packet_ring){ 0 };
	thread->is_cut = false;
	free(TAKE(thread->problem));
}

static int start_thread(struct ptsight_tracer *tracer, struct lifeline *thread, uint64_t ring_bytes,
			struct ptsight_error *error)
{
	// The stream is older than the ring, which is therefore of no use before a PSB.
	thread->ring = (struct packet_ring){ ring_bytes, .has_dropped = true };
	free(TAKE(thread->problem));
	int status = tracer->supplier->start ? tracer->supplier->start(tracer, thread, error) : 0;
	if (status < 0)
		stop_thread(tracer, thread);
	return status;
}

void tracer_forget(struct ptsight_tracer *tracer, size_t index)
{
	struct lifeline *thread = tracer->threads.items[index];
	vector_remove(&tracer->threads, index);
	stop_thread(tracer, thread);
	free(thread);
}

/** This is done as a thread starts: when a process ends, all its threads exit, and all count. */
static void forget_exited(struct ptsight_tracer *tracer)
{
	for (;;) {
		size_t count = 0, oldest = 0;
		uint64_t oldest_ns = UINT64_MAX;
		for (size_t i = tracer->threads.count; i--;) {
			uint64_t exit_ns = tracer->threads.items[i]->exit_ns;
			count += exit_ns != 0;
			if (exit_ns && exit_ns <= oldest_ns) {
				oldest = i;
				oldest_ns = exit_ns;
			}
		}
		if (count <= MAX_EXITED_RINGS)
			return;
		tracer_forget(tracer, oldest);
	}
}

struct lifeline *tracer_meet(struct ptsight_tracer *tracer, uint32_t tid, uint64_t time_ns)
{
	struct lifeline *thread = tracer_find(tracer, tid);
	if (thread)
		return thread;
	forget_exited(tracer);
	thread = calloc(1, sizeof(*thread));
	if (!thread || !vector_push(&tracer->threads, thread)) {
		free(thread);
		return NULL;
	}
	*thread = (struct lifeline){ tid, .start_ns = time_ns };
	struct ptsight_error error;
	if (tracer->all_ring_bytes &&
	    start_thread(tracer, thread, tracer->all_ring_bytes, &error) < 0)
		thread->problem = strdup(error.message);
	return thread;
}

struct lifeline *tracer_find_or_trust(struct ptsight_tracer *tracer, uint32_t tid)
{
	return tracer->supplier->update ? tracer_find(tracer, tid) : tracer_meet(tracer, tid, 0);
}

void tracer_retire(struct ptsight_tracer *tracer, struct lifeline *thread, uint64_t time_ns)
{
	thread->exit_ns = MAX(time_ns, 1);
	for (size_t i = tracer->threads.count; i--;)
		if (tracer->threads.items[i] == thread && !thread->ring.count) {
			tracer_forget(tracer, i);
			return;
		}
}

void ptsight_tracer_close(struct ptsight_tracer *tracer)
{
	if (!tracer)
		return;
	while (tracer->threads.count)
		tracer_forget(tracer, tracer->threads.count - 1);
	vector_fini(&tracer->threads);
	if (tracer->context)
		tracer->supplier->close(tracer->context);
	journal_fini(&tracer->journal);
	free(tracer->command);
	free(tracer);
}

int ptsight_tracer_update(struct ptsight_tracer *tracer, struct ptsight_error *error)
{
	return tracer->supplier->update ? tracer->supplier->update(tracer, error) : 0;
}

uint64_t tracer_round_ring(uint64_t wanted_bytes)
{
	uint64_t bytes = MIN_RING_BYTES;
	while (bytes < MIN(wanted_bytes, MAX_RING_BYTES))
		bytes *= 2;
	return bytes;
}

/** Threads that are traced already keep their rings. After a failure all is as it was. */
static int start_all(struct ptsight_tracer *tracer, uint64_t ring_bytes,
		     struct ptsight_error *error)
{
	if (tracer->all_ring_bytes)
		return fail(error, EALREADY, "the process is traced already; stop all first");
	AUTO(vector) VECTOR(struct lifeline *) started = { 0 };
	TRY_MEMORY(vector_reserve(&started, tracer->threads.count), error);
	vector_each(thread, &tracer->threads) {
		if ((*thread)->exit_ns || is_traced(*thread))
			continue;
		int status = start_thread(tracer, *thread, ring_bytes, error);
		if (status < 0 && status != -ESRCH) {
			vector_each(other, &started)
				stop_thread(tracer, *other);
			return status;
		}
		started.items[started.count++] = *thread;
	}
	tracer->all_ring_bytes = ring_bytes;
	return 0;
}

static int start_one(struct ptsight_tracer *tracer, uint32_t tid, uint64_t ring_bytes,
		     struct ptsight_error *error)
{
	struct lifeline *thread = tracer_find_or_trust(tracer, tid);
	if (!thread)
		return fail(error, ESRCH, "process %u has no thread with the id %u", tracer->pid,
			    tid);
	if (is_traced(thread))
		return fail(error, EALREADY, "the thread with the id %u is traced already", tid);
	return start_thread(tracer, thread, ring_bytes, error);
}

int ptsight_tracer_start(struct ptsight_tracer *tracer, uint32_t tid, uint64_t ring_bytes,
			 struct ptsight_error *error)
{
	if (!ring_bytes || ring_bytes > MAX_RING_BYTES)
		return fail(error, EINVAL, "a ring cannot have %lu bytes; the most is 1 GiB",
			    ring_bytes);
	TRY(ptsight_tracer_update(tracer, error));
	ring_bytes = tracer_round_ring(ring_bytes);
	TRY(tid == PTSIGHT_ALL_THREADS ? start_all(tracer, ring_bytes, error)
				       : start_one(tracer, tid, ring_bytes, error));
	if (tracer->supplier->started)
		tracer->supplier->started(tracer, tid);
	return 0;
}

int tracer_check_active(const struct ptsight_tracer *tracer, struct ptsight_error *error)
{
	vector_each(thread, &tracer->threads)
		if (is_traced(*thread))
			return 0;
	return tracer->all_ring_bytes ? 0 : fail(error, ENODATA, "no thread is traced");
}

int ptsight_tracer_stop(struct ptsight_tracer *tracer, uint32_t tid, struct ptsight_error *error)
{
	TRY(ptsight_tracer_update(tracer, error));
	if (tid != PTSIGHT_ALL_THREADS) {
		struct lifeline *thread = tracer_find(tracer, tid);
		if (!is_traced(thread))
			return fail(error, ENODATA, "the thread with the id %u is not traced", tid);
		stop_thread(tracer, thread);
		return 0;
	}
	TRY(tracer_check_active(tracer, error));
	tracer->all_ring_bytes = 0;
	for (size_t i = tracer->threads.count; i--;) {
		if (tracer->threads.items[i]->exit_ns)
			tracer_forget(tracer, i);
		else
			stop_thread(tracer, tracer->threads.items[i]);
	}
	return 0;
}

int ptsight_tracer_get_options(struct ptsight_tracer *tracer, uint32_t tid,
			       struct ptsight_tracer_options *options, struct ptsight_error *error)
{
	TRY(sized_check(options->size, sizeof(*options), "ptsight_tracer_options", error));
	TRY(ptsight_tracer_update(tracer, error));
	struct lifeline *thread = tracer_find(tracer, tid);
	struct ring_view view = { 0 };
	if (is_traced(thread))
		TRY(tracer_view(tracer, thread, &view, error));
	struct ptsight_tracer_options own = { options->size, tracer->supplier->backend,
					      tracer_ring_bytes(tracer, tid), view.size,
					      tracer->setup.pt.control };
	sized_put(options, own.size, 0, &own, sizeof(own));
	return 0;
}
