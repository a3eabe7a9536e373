// What the recorder adds to a thread's own account: its waits so far, the delay after a wake-up,
// and the share of translated code that the program would have run by itself.
#include "record/software/thread_time.h"

#include <sys/syscall.h>

#include "base/clock.h"
#include "record/proc.h"

#define MIN_EARLY_WAIT_NS NS_PER_MS
#define MIN_DELAYED_WAIT_NS (NS_PER_MS / 2) // a shorter one cannot hide much of a delay
#define DELAY_PERIOD_NS (5 * NS_PER_MS)	    // between looks at /proc, but for longer waits
#define MAX_NOTE_NS (16 * MAX_HINT_NS)	    // the program may have scribbled on the note

/**
 * Of the time in each kind of translated code, the percentage that the program would have spent on
 * its own branch. They are fitted to perf's samples of untraced programs: see docs/time.md.
 */
static const uint8_t own_percent[CODE_KINDS] = {
	[CODE_OWN] = 100,	   [CODE_CONDITIONAL] = 75, [CODE_CALL] = 50,
	[CODE_RETURN] = 50,	   [CODE_INDIRECT] = 25,    [CODE_LOOKUP] = 75,
	[CODE_RETURN_LOOKUP] = 25,
};

void thread_time_start(struct thread_time *time)
{
	proc_queued_time(time->tid, &time->queued_ns);
}

/**
 * To the thread, a wait lasts until it runs again. The kernel has the total of its time in the run
 * queue, and whatever of that the thread has not seen as preemption has followed a wake-up.
 */
static uint64_t find_wakeup_delay(struct thread_time *time, uint64_t wait_ns)
{
	const struct slot_time *shared = &time->slot->time;
	if (wait_ns < MIN_DELAYED_WAIT_NS || shared->is_confined)
		return 0;
	uint32_t wakeups = shared->wakeups;
	uint64_t now_ns = monotonic_ns(), queued_ns;
	if (wakeups == time->wakeups ||
	    (wait_ns < DELAY_PERIOD_NS && now_ns < time->read_ns + DELAY_PERIOD_NS) ||
	    !proc_queued_time(time->tid, &queued_ns))
		return time->wakeup_delay_ns;

	uint64_t preempted_ns = shared->preempted_ns;
	int64_t delay_ns =
		(int64_t)((queued_ns - time->queued_ns) - (preempted_ns - time->preempted_ns));
	time->wakeup_delay_ns = (uint64_t)MAX(delay_ns, 0) / (wakeups - time->wakeups);
	time->queued_ns = queued_ns;
	time->preempted_ns = preempted_ns;
	time->wakeups = wakeups;
	time->read_ns = now_ns;
	return time->wakeup_delay_ns;
}

bool thread_time_add(struct thread_time *time, uint64_t time_ns, const struct time_note *note)
{
	struct dated_note dated = { time_ns, .note = *note };
	uint64_t *wait_ns = &dated.note.wait_ns;
	if (*wait_ns) {
		uint64_t delay_ns = find_wakeup_delay(time, *wait_ns);
		delay_ns = MIN(delay_ns, *wait_ns - 1); // it still counts as a wait
		*wait_ns -= delay_ns;
		dated.note.preempted_ns += delay_ns;
	}
	if (*wait_ns && time_ns == time->early_call_ns && time->early_wait_ns) {
		*wait_ns -= MIN(*wait_ns, time->early_wait_ns);
		dated.wait_goes_on = true;
	}
	return vector_push(&time->notes, dated);
}

bool thread_time_add_wait(struct thread_time *time, uint64_t log_position, bool is_gone)
{
	const struct slot_time *shared = &time->slot->time;
	uint64_t start_ns = shared->call_start_ns, now_ns = monotonic_ns();
	if (!start_ns || now_ns < start_ns + MIN_EARLY_WAIT_NS)
		return true;
	struct dated_note dated = { start_ns, .note = { log_position, shared->call_pc,
							.lock = shared->call_lock,
							.wait_cause = shared->call_number } };
	dated.wait_goes_on = start_ns == time->early_call_ns;
	if (!dated.wait_goes_on && !is_gone && !proc_is_asleep(time->tid))
		return true;
	// The thread takes the time back before it sends its own note, or logs any more.
	if (time->slot->log_head != log_position || shared->call_start_ns != start_ns)
		return true;

	dated.note.wait_ns = now_ns - start_ns - (dated.wait_goes_on ? time->early_wait_ns : 0);
	time->early_call_ns = start_ns;
	time->early_wait_ns = now_ns - start_ns;
	return vector_push(&time->notes, dated);
}

static void put_amount(struct encoder *encoder, enum hint_kind kind, uint64_t ns)
{
	if (ns)
		encoder_add_hint(encoder, kind, MIN(ns, HINT_VALUE_MASK));
}

static void put_wait(struct encoder *encoder, const struct dated_note *dated)
{
	const struct time_note *note = &dated->note;
	bool goes_on = dated->wait_goes_on;
	for (uint64_t left_ns = MIN(note->wait_ns, MAX_NOTE_NS); left_ns; goes_on = true) {
		uint64_t piece_ns = MIN(left_ns, MAX_HINT_NS);
		if (note->wait_cause == SYS_futex)
			encoder_add_hint(encoder, HINT_LOCK, note->lock);
		encoder_add_hint(
			encoder, HINT_WAIT,
			wait_hint_pack(MIN(note->wait_cause, WAIT_PAGE_FAULT), piece_ns, goes_on));
		left_ns -= piece_ns;
	}
}

void thread_time_encode_next(struct thread_time *time, struct encoder *encoder)
{
	const struct dated_note *dated = &time->notes.items[time->first++];
	const struct time_note *note = &dated->note;
	uint64_t own_ns =
		note->code < CODE_KINDS ? note->user_ns * own_percent[note->code] / 100 : 0;
	encoder->silent_calls += note->silent_calls;
	encoder_add_place(encoder, note->pc, dated->time_ns);
	put_amount(encoder, HINT_PREEMPTED,
		   note->preempted_ns); // since the last sample, so before this
	put_amount(encoder, HINT_USER_TIME, own_ns);
	put_amount(encoder, HINT_KERNEL_TIME, note->kernel_ns);
	put_amount(encoder, HINT_RECORDER_TIME, note->recorder_ns + note->user_ns - own_ns);
	put_amount(encoder, HINT_UNSAMPLED, note->unsampled_ns);
	put_amount(encoder, HINT_STALL, note->stall_ns);
	put_wait(encoder, dated);
	if (note->has_woken)
		encoder_add_hint(encoder, HINT_WAKE, note->lock);

	if (2 * time->first < time->notes.count)
		return;
	vector_drop(&time->notes, time->first);
	time->first = 0;
}

void thread_time_fini(struct thread_time *time)
{
	vector_fini(&time->notes);
}
