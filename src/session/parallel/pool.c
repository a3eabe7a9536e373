// The leader decodes each range that no worker has claimed, and waits for one that is under way.
// Workers claim ranges a little ahead of it, so it seldom waits, and few digests are held at once.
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
	struct words digest;
};

struct crew {
	struct digest_options options;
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

static uint64_t key_of(const struct crew *crew, uint32_t stream, uint64_t offset)
{
	return key_of_pair(stream, (uint32_t)(offset / crew->unit));
}

static bool publish(struct crew *crew, struct ranges *ranges)
{
	for (size_t i = 0; i < ranges->all.count; i++) {
		const struct range_of_stream *range = &ranges->all.items[i];
		struct map_entry *entry =
			map_ensure(&crew->indexes, key_of(crew, range->stream, range->start));
		if (!entry)
			return false;
		entry->number = i;
	}
	if (!(crew->jobs = calloc(ranges->all.count + 1, sizeof(*crew->jobs))))
		return false;
	crew->ranges = *ranges;
	*ranges = (struct ranges){ 0 };
	return true;
}

/** Returns the job to do next, or NULL at the end. Towards that the lead shrinks, for all to end
 * together. */
static struct job *claim(struct crew *crew)
{
	size_t count = crew->ranges.all.count;
	while (!crew->is_over) {
		size_t first = crew->reached +
			       MIN(LEAD_RANGES, (count - crew->reached) / (crew->workers + 1));
		crew->next = MAX(crew->next, first);
		while (crew->next < count && crew->jobs[crew->next].state != JOB_FREE)
			crew->next++;
		if (crew->next >= count)
			break;
		if (crew->next < first + (size_t)WINDOW_RANGES * crew->workers) {
			crew->jobs[crew->next].state = JOB_CLAIMED;
			return &crew->jobs[crew->next];
		}
		pthread_cond_wait(&crew->changed, &crew->lock);
	}
	return NULL;
}

static void *work(void *context)
{
	struct crew *crew = context;
	struct ptsight_error ignored;
	AUTO(digester) struct digester digester = DIGESTER_CLOSED;
	AUTO(vector) struct ranges ranges = { 0 };
	bool works = digester_open(&digester, &crew->options, &ignored) == 0 &&
		     trace_list_ranges(digester.trace, crew->unit, &ranges);

	pthread_mutex_lock(&crew->lock);
	// A file that is still being written may have looked different to another worker.
	works = works &&
		(crew->jobs ? ranges.all.count == crew->ranges.all.count : publish(crew, &ranges));
	const struct range_of_stream *own =
		ranges.all.items ? ranges.all.items : crew->ranges.all.items;
	for (struct job *job; works && (job = claim(crew));) {
		const struct range_of_stream *range = &own[job - crew->jobs],
					     *meant = &crew->ranges.all.items[job - crew->jobs];
		pthread_mutex_unlock(&crew->lock);
		works = range->stream == meant->stream && range->start == meant->start &&
			digester_make(&digester, range, &job->digest, &ignored) == 0;
		if (!works)
			job->digest.all.count = 0;
		pthread_mutex_lock(&crew->lock);
		job->state = JOB_DONE;
		pthread_cond_broadcast(&crew->changed);
	}
	pthread_mutex_unlock(&crew->lock);
	return NULL;
}

static int take(void *context, uint32_t stream, uint64_t offset, struct words *digest,
		struct ptsight_error *error)
{
	(void)error;
	struct crew *crew = context;
	pthread_mutex_lock(&crew->lock);
	const struct map_entry *entry =
		crew->jobs ? map_find(&crew->indexes, key_of(crew, stream, offset)) : NULL;
	if (entry && crew->ranges.all.items[entry->number].start == offset) {
		struct job *job = &crew->jobs[entry->number];
		crew->reached = MAX(crew->reached, entry->number + 1);
		pthread_cond_broadcast(&crew->changed);
		while (job->state == JOB_CLAIMED)
			pthread_cond_wait(&crew->changed, &crew->lock);
		*digest = job->digest;
		*job = (struct job){ JOB_DONE };
	}
	pthread_mutex_unlock(&crew->lock);
	return 0;
}

struct crew *crew_start(const struct digest_options *options, uint64_t unit, unsigned workers)
{
	struct crew *crew = malloc(sizeof(*crew));
	if (!crew)
		return NULL;
	*crew = (struct crew){ *options, unit, workers, .lock = PTHREAD_MUTEX_INITIALIZER,
			       .changed = PTHREAD_COND_INITIALIZER };

	while (crew->threads.count < workers && vector_reserve(&crew->threads, workers) &&
	       thread_start(&crew->threads.items[crew->threads.count], work, crew, 0))
		crew->threads.count++;
	return crew;
}

struct digest_supply crew_supply(struct crew *crew)
{
	return (struct digest_supply){ crew, crew->unit, take };
}

void crew_free(struct crew *crew)
{
	pthread_mutex_lock(&crew->lock);
	crew->is_over = true;
	pthread_cond_broadcast(&crew->changed);
	pthread_mutex_unlock(&crew->lock);
	vector_each(thread, &crew->threads)
		pthread_join(*thread, NULL);
	for (size_t i = 0; i < crew->ranges.all.count; i++)
		vector_fini(&crew->jobs[i].digest.all);
	free(crew->jobs);
	map_fini(&crew->indexes);
	vector_fini(&crew->ranges.all);
	vector_fini(&crew->threads);
	free(crew);
}
