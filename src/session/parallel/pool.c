// The leader decodes each range that no worker has claimed, and waits for one that is under way.
// Workers claim ranges a little ahead of it, so it seldom waits, and few range profiles are held at
// once.
#include "session/parallel/pool.h"

#include <pthread.h>
#include <signal.h>

#include "base/thread.h"

#define LEAD_RANGES 8
#define WINDOW_RANGES 12 // for each worker, beyond the lead

enum job_state {
	JOB_FREE,
	JOB_CLAIMED,
	JOB_DONE,
};

struct job {
	enum job_state state;
	struct words range_profile;
};

struct pool {
	struct range_profile_options options;
	uint64_t unit;
	unsigned workers;
	VECTOR(pthread_t) threads;

	pthread_mutex_t lock; // of the rest
	pthread_cond_t changed;
	struct ranges ranges; // from the first worker that has listed them
	struct job *jobs;     // for each of those
	struct map indexes;   // by key_of_pair(stream, units)
	size_t reached;	      // one more than the leader's furthest index
	size_t next;	      // no job between the lead and this is free
	bool is_over;
};

static uint64_t key_of(const struct pool *pool, uint32_t stream, uint64_t offset)
{
	return key_of_pair(stream, (uint32_t)(offset / pool->unit));
}

static bool publish(struct pool *pool, struct ranges *ranges)
{
	for (size_t i = 0; i < ranges->all.count; i++) {
		const struct range_of_stream *range = &ranges->all.items[i];
		if (!map_set(&pool->indexes, key_of(pool, range->stream, range->start), i))
			return false;
	}
	if (!(pool->jobs = calloc(ranges->all.count + 1, sizeof(*pool->jobs))))
		return false;
	pool->ranges = *ranges;
	*ranges = (struct ranges){ 0 };
	return true;
}

/** Returns the job to do next, or NULL at the end. Towards that the lead shrinks, for all to end
 * together. */
static struct job *claim(struct pool *pool)
{
	size_t count = pool->ranges.all.count;
	while (!pool->is_over) {
		size_t first = pool->reached +
			       MIN(LEAD_RANGES, (count - pool->reached) / (pool->workers + 1));
		pool->next = MAX(pool->next, first);
		while (pool->next < count && pool->jobs[pool->next].state != JOB_FREE)
			pool->next++;
		if (pool->next >= count)
			break;
		if (pool->next < first + (size_t)WINDOW_RANGES * pool->workers) {
			pool->jobs[pool->next].state = JOB_CLAIMED;
			return &pool->jobs[pool->next];
		}
		pthread_cond_wait(&pool->changed, &pool->lock);
	}
	return NULL;
}

static void *work(void *context)
{
	struct pool *pool = context;
	struct ptsight_error ignored;
	AUTO(range_worker) struct range_worker worker = RANGE_WORKER_CLOSED;
	AUTO(vector) struct ranges ranges = { 0 };
	bool works = range_worker_open(&worker, &pool->options, &ignored) == 0 &&
		     trace_list_ranges(worker.trace, pool->unit, &ranges);

	pthread_mutex_lock(&pool->lock);
	// A file that is still being written may have looked different to another worker.
	works = works &&
		(pool->jobs ? ranges.all.count == pool->ranges.all.count : publish(pool, &ranges));
	const struct range_of_stream *own =
		ranges.all.items ? ranges.all.items : pool->ranges.all.items;
	for (struct job *job; works && (job = claim(pool));) {
		const struct range_of_stream *range = &own[job - pool->jobs],
					     *meant = &pool->ranges.all.items[job - pool->jobs];
		pthread_mutex_unlock(&pool->lock);
		works = range->stream == meant->stream && range->start == meant->start &&
			range_worker_make(&worker, range, &job->range_profile, &ignored) == 0;
		if (!works)
			job->range_profile.all.count = 0;
		pthread_mutex_lock(&pool->lock);
		job->state = JOB_DONE;
		pthread_cond_broadcast(&pool->changed);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

static int take(void *context, uint32_t stream, uint64_t offset, struct words *range_profile,
		struct ptsight_error *error)
{
	(void)error;
	struct pool *pool = context;
	pthread_mutex_lock(&pool->lock);
	const struct map_entry *entry =
		pool->jobs ? map_find(&pool->indexes, key_of(pool, stream, offset)) : NULL;
	if (entry && pool->ranges.all.items[entry->number].start == offset) {
		struct job *job = &pool->jobs[entry->number];
		pool->reached = MAX(pool->reached, entry->number + 1);
		pthread_cond_broadcast(&pool->changed);
		while (job->state == JOB_CLAIMED)
			pthread_cond_wait(&pool->changed, &pool->lock);
		*range_profile = job->range_profile;
		*job = (struct job){ JOB_DONE };
	}
	pthread_mutex_unlock(&pool->lock);
	return 0;
}

struct pool *pool_start(const struct range_profile_options *options, uint64_t unit,
			unsigned workers)
{
	struct pool *pool = malloc(sizeof(*pool));
	if (!pool)
		return NULL;
	*pool = (struct pool){ *options, unit, workers, .lock = PTHREAD_MUTEX_INITIALIZER,
			       .changed = PTHREAD_COND_INITIALIZER };

	while (pool->threads.count < workers && vector_reserve(&pool->threads, workers) &&
	       thread_start(&pool->threads.items[pool->threads.count], work, pool, 0))
		pool->threads.count++;
	return pool;
}

struct range_profile_supply pool_supply(struct pool *pool)
{
	return (struct range_profile_supply){ pool, pool->unit, take };
}

void pool_free(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->is_over = true;
	pthread_cond_broadcast(&pool->changed);
	pthread_mutex_unlock(&pool->lock);
	vector_each(thread, &pool->threads)
		pthread_join(*thread, NULL);
	for (size_t i = 0; i < pool->ranges.all.count; i++)
		vector_fini(&pool->jobs[i].range_profile.all);
	free(pool->jobs);
	map_fini(&pool->indexes);
	vector_fini(&pool->ranges.all);
	vector_fini(&pool->threads);
	free(pool);
}
