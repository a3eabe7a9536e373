// Amounts of a program's time, as samples and waits tell them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** The time of a function, or of a call stack. */
struct times {
	uint64_t cpu_ns;    // sampled, and without the recorder's cost
	uint64_t kernel_ns; // the part of that in system calls and page faults
	uint64_t wait_ns;
};

/** Adds @amount @factor times; UINT64_MAX subtracts it. */
static inline void times_add_scaled(struct times *sum, struct times amount, uint64_t factor)
{
	sum->cpu_ns += factor * amount.cpu_ns;
	sum->kernel_ns += factor * amount.kernel_ns;
	sum->wait_ns += factor * amount.wait_ns;
}

static inline void times_add(struct times *sum, struct times amount)
{
	times_add_scaled(sum, amount, 1);
}

static inline bool times_are_zero(struct times times)
{
	return !(times.cpu_ns | times.wait_ns);
}

/** All that is known of the time of a thread, or of several. */
struct time_totals {
	struct times own;
	uint64_t recorder_ns;  // the threads ran the recorder's code, or waited for it to catch up
	uint64_t preempted_ns; // they were runnable and had no CPU
	uint64_t user_samples;
	uint64_t unsampled_ns; // of the recorder's, what the threads ran while it could not sample
};

static inline void time_totals_add_scaled(struct time_totals *sum, const struct time_totals *amount,
					  uint64_t factor)
{
	times_add_scaled(&sum->own, amount->own, factor);
	sum->unsampled_ns += factor * amount->unsampled_ns;
	sum->recorder_ns += factor * amount->recorder_ns;
	sum->preempted_ns += factor * amount->preempted_ns;
	sum->user_samples += factor * amount->user_samples;
}
