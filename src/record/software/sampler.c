// The moments of the samples, and the care that only a traced thread ever gets one.
#include "record/software/sampler.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "record/proc.h"

#define MAX_IDLE_PERIOD_NS (5 * NS_PER_MS)
#define IDLE_SHARE 16 // while no thread works, the period is this share of the time since one did
#define MIN_REST 8    // with many threads, the period grows to so many times the cost of a tick
#define LATE_NS (20 * NS_PER_MS)
#define MAX_WEIGHT_NS NS_PER_SECOND

/**
 * A thread that is killed leaves its gate open. The next tick finds it gone, long before the kernel
 * could give its id to another. But a late tick must check, as a SIGSEGV would kill a stranger.
 */
static bool is_same_thread(const struct slot *slot)
{
	uint64_t start_ns;
	return proc_start_time((pid_t)slot->tid, &start_ns) && start_ns <= slot->time.first_ns;
}

/** Returns whether the thread runs, or would like to. */
static bool send_sample(struct slot *slot, uint32_t weight_ns, bool is_late)
{
	struct slot_time *shared = &slot->time;
	uint32_t state = shared->gate;
	if (state != GATE_OPEN && state != GATE_SENT)
		return false;
	if (shared->weight_ns > WEIGHT_IN_DOUBT ||
	    !atomic_compare_exchange_strong(&shared->gate, &state, GATE_SENDING))
		return true;

	// If nothing is sent or nobody is there, the weight stays, and keeps further samples away.
	if (shared->held_pid != slot->pid) {
		shared->weight_ns = weight_ns;
		if (!is_late || is_same_thread(slot))
			syscall(SYS_tgkill, slot->pid, slot->tid, SIGSEGV);
	}
	shared->gate = GATE_SENT;
	return true;
}

/** Tells a thread that may not ask the kernel whether its system call has slept. */
static void watch_confined(struct slot *slot)
{
	uint64_t start_ns = slot->time.call_start_ns;
	if (start_ns && start_ns != slot->time.slept_in_call_ns && proc_is_asleep((pid_t)slot->tid))
		slot->time.slept_in_call_ns = start_ns;
}

/** Returns whether any thread was outside a system call, or has made one since @last_ns. */
static bool tick(const struct shared_segment *segment, uint64_t last_ns, uint64_t now_ns)
{
	struct session *session = segment->session;
	uint32_t weight_ns = (uint32_t)MIN(MAX(now_ns - last_ns, WEIGHT_IN_DOUBT + 1), MAX_WEIGHT_NS);
	bool is_busy = false;
	for (uint32_t i = 0; i < MIN(session->slots_used, segment->slot_count); i++) {
		struct slot *slot = &session->slots[i];
		is_busy |= send_sample(slot, weight_ns, now_ns - last_ns > LATE_NS) ||
			   slot->time.call_start_ns > last_ns;
		if (slot->time.is_confined)
			watch_confined(slot);
	}
	return is_busy;
}

void sampler_start(struct sampler *sampler, const struct shared_segment *segment)
{
	uint64_t now_ns = monotonic_ns();
	*sampler = (struct sampler){ segment, now_ns, now_ns, .busy_ns = now_ns };
}

void sampler_poll(struct sampler *sampler)
{
	uint64_t now_ns = sampler->segment ? monotonic_ns() : 0;
	if (!sampler->segment || now_ns < sampler->due_ns)
		return;
	if (tick(sampler->segment, sampler->last_ns, now_ns))
		sampler->busy_ns = now_ns;
	sampler->last_ns = now_ns;

	// A tick during which the recorder lost its CPU says little of the cost.
	uint64_t cost_ns = MIN(monotonic_ns() - now_ns, 2 * sampler->cost_ns + SAMPLE_PERIOD_NS / 16);
	sampler->cost_ns = (7 * sampler->cost_ns + cost_ns) / 8;
	uint64_t idle_period_ns = MIN((now_ns - sampler->busy_ns) / IDLE_SHARE, MAX_IDLE_PERIOD_NS);
	uint64_t period_ns = MAX(MAX(SAMPLE_PERIOD_NS, MIN_REST * sampler->cost_ns), idle_period_ns);
	// A fixed period could fall in step with the program's loop.
	sampler->due_ns = now_ns + period_ns / 2 + hash_u64(now_ns) % period_ns;
}

void sampler_sleep(struct sampler *sampler, const struct shared_segment *segment, uint32_t rings,
		   unsigned timeout_us)
{
	uint64_t now_ns = monotonic_ns(), end_ns = now_ns + timeout_us * NS_PER_US;
	for (bool has_timed_out = true; has_timed_out && now_ns < end_ns; now_ns = monotonic_ns()) {
		uint64_t until_ns = sampler->segment ? MIN(end_ns, sampler->due_ns) : end_ns;
		if (until_ns > now_ns)
			has_timed_out = segment_sleep(segment, rings, until_ns - now_ns);
		sampler_poll(sampler);
	}
}
