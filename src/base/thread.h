// Threads that leave every signal to those of the caller.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

/** Starts @run(@context) with all signals blocked, on @stack_bytes, or for 0 the usual stack. */
static inline bool thread_start(pthread_t *thread, void *(*run)(void *), void *context,
				size_t stack_bytes)
{
	pthread_attr_t attributes;
	sigset_t all;
	sigfillset(&all);
	if (pthread_attr_init(&attributes) != 0)
		return false;
	bool has_started =
		pthread_attr_setsigmask_np(&attributes, &all) == 0 &&
		(!stack_bytes || pthread_attr_setstacksize(&attributes, stack_bytes) == 0) &&
		pthread_create(thread, &attributes, run, context) == 0;
	pthread_attr_destroy(&attributes);
	return has_started;
}

static inline uint64_t usable_cpus(void)
{
	cpu_set_t cpus;
	return (uint64_t)(sched_getaffinity(0, sizeof(cpus), &cpus) == 0
				  ? CPU_COUNT(&cpus)
				  : sysconf(_SC_NPROCESSORS_ONLN));
}
