// Linked into a copy of the command with --wrap. At the exit it prints, in CPU seconds, the whole
// process, the part of its reading that held the sink's lock, and each consumer's reading.
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "record/software/consumers.h"

static _Atomic uint64_t consumer_ns[MAX_LANES], locked_ns;
static _Thread_local const pthread_mutex_t *sink_lock;
static _Thread_local uint64_t locked_since_ns;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
__typeof__(stream_read_log) __real_stream_read_log, __wrap_stream_read_log;
__typeof__(pthread_mutex_lock) __real_pthread_mutex_lock, __wrap_pthread_mutex_lock,
	__real_pthread_mutex_unlock, __wrap_pthread_mutex_unlock;

static uint64_t cpu_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

int __wrap_stream_read_log(struct stream *stream, const struct sink *sink, bool is_last,
			   struct ptsight_error *error)
{
	sink_lock = stream->sink_lock;
	uint64_t start_ns = sink_lock ? cpu_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
	int status = __real_stream_read_log(stream, sink, is_last, error);
	if (sink_lock)
		consumer_ns[stream->lane] += cpu_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	sink_lock = NULL;
	return status;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	int status = __real_pthread_mutex_lock(mutex);
	if (mutex == sink_lock)
		locked_since_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
	return status;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	if (mutex == sink_lock)
		locked_ns += cpu_ns(CLOCK_THREAD_CPUTIME_ID) - locked_since_ns;
	return __real_pthread_mutex_unlock(mutex);
}
// NOLINTEND(bugprone-reserved-identifier)

__attribute__((destructor)) static void print_times(void)
{
	fprintf(stderr, "%f %f", (double)cpu_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_SECOND,
		(double)locked_ns / NS_PER_SECOND);
	for (unsigned lane = 0; lane < MAX_LANES && consumer_ns[lane]; lane++)
		fprintf(stderr, " %f", (double)consumer_ns[lane] / NS_PER_SECOND);
	fputc('\n', stderr);
}
