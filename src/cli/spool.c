// A queue of jobs, and the thread that runs them.
#include "cli/spool.h"

#include <stdio.h>

#include "base/text.h"
#include "base/thread.h"
#include "base/vector.h"

#define MAX_JOBS 4096
#define STACK_BYTES (256ul << 10)

struct job {
	void (*run)(void *context);
	void *context;
};

static struct {
	pthread_mutex_t lock; // over `jobs` and `is_closing`
	pthread_cond_t changed;
	VECTOR(struct job) jobs; // the first may be running
	bool is_closing;

	// Only for the thread that adds the jobs.
	pthread_t thread;
	bool is_open;
	size_t dropped_lines;
} spool = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

static void *run_jobs(void *unused)
{
	pthread_mutex_lock(&spool.lock);
	while (spool.jobs.count || !spool.is_closing) {
		if (!spool.jobs.count) {
			pthread_cond_wait(&spool.changed, &spool.lock);
			continue;
		}
		struct job job = spool.jobs.items[0];
		pthread_mutex_unlock(&spool.lock);
		job.run(job.context);
		pthread_mutex_lock(&spool.lock);
		vector_remove(&spool.jobs, 0);
	}
	pthread_mutex_unlock(&spool.lock);
	return unused;
}

void spool_open(void)
{
	spool.is_closing = false;
	spool.is_open = thread_start(&spool.thread, run_jobs, NULL, STACK_BYTES);
}

static size_t count_jobs(void)
{
	pthread_mutex_lock(&spool.lock);
	size_t count = spool.jobs.count;
	pthread_mutex_unlock(&spool.lock);
	return count;
}

void spool_add(void (*job)(void *context), void *context)
{
	pthread_mutex_lock(&spool.lock);
	bool is_queued = spool.is_open && vector_push(&spool.jobs, (struct job){ job, context });
	pthread_cond_signal(&spool.changed);
	pthread_mutex_unlock(&spool.lock);
	if (!is_queued)
		job(context);
}

static void write_line(const char *line)
{
	print_line(stderr, "ptsight: %s", line);
}

static void write_copy(void *line)
{
	write_line(line);
	free(line);
}

void spool_add_line(const char *line)
{
	if (!spool.is_open) {
		write_line(line);
		return;
	}
	char *copy = count_jobs() < MAX_JOBS ? strdup(line) : NULL;
	spool.dropped_lines += !copy;
	if (copy)
		spool_add(write_copy, copy);
}

bool spool_is_busy(void)
{
	return count_jobs() > 0;
}

void spool_close(void)
{
	if (!spool.is_open)
		return;
	pthread_mutex_lock(&spool.lock);
	spool.is_closing = true;
	pthread_cond_signal(&spool.changed);
	pthread_mutex_unlock(&spool.lock);
	pthread_join(spool.thread, NULL);
	spool.is_open = false;
	vector_fini(&spool.jobs);
	if (spool.dropped_lines)
		fprintf(stderr, "ptsight: %zu messages were dropped while nobody read them\n",
			spool.dropped_lines);
}
