// One thread's time, on its way from the runtime's notes into the hints of its stream.
#pragma once

#include "record/software/encoder.h"
#include "record/software/protocol.h"

struct dated_note {
	uint64_t time_ns; // or 0
	bool wait_goes_on;
	struct time_note note;
};

/** All zeros but the first two fields is that of a thread that has just started. */
struct thread_time {
	struct slot *slot;
	pid_t tid;

	VECTOR(struct dated_note)
	notes; // whose place the encoder has yet to reach, from `first` on
	size_t first;

	// How much of the system call that began then has been passed on before it ended.
	uint64_t early_call_ns, early_wait_ns;

	// The totals of the kernel and of the slot, as last read, and what they gave each wake-up.
	uint64_t queued_ns, preempted_ns, read_ns;
	uint32_t wakeups;
	uint64_t wakeup_delay_ns;
};

/** Leaves out what a thread that is being joined, or has done exec, has behind it. */
void thread_time_start(struct thread_time *time);

/** Queues a NOTE_TIME; false without memory. */
bool thread_time_add(struct thread_time *time, uint64_t time_ns, const struct time_note *note);

/**
 * Queues a note of the wait that the thread is in, if it is in one, for all of its log has been
 * read up to @log_position. With @is_gone it has been killed there. False without memory.
 */
bool thread_time_add_wait(struct thread_time *time, uint64_t log_position, bool is_gone);

/** Returns the place in the log of the first note in the queue, or UINT64_MAX. */
static inline uint64_t thread_time_next_position(const struct thread_time *time)
{
	return time->first < time->notes.count ? time->notes.items[time->first].note.log_position
					       : UINT64_MAX;
}

/** Likewise of the last one, or 0. */
static inline uint64_t thread_time_last_position(const struct thread_time *time)
{
	return time->first < time->notes.count ? vector_last(&time->notes)->note.log_position : 0;
}

/** Takes the first note from the queue, and gives it to @encoder, which is at its place. */
void thread_time_encode_next(struct thread_time *time, struct encoder *encoder);

void thread_time_fini(struct thread_time *time);
