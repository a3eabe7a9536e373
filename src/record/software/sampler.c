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
#define LATE_NS (20 * NS_PER_MS)
#define ARRIVAL_NS 2000 // a signal has arrived so long after its sender is done
#define MAX_WEIGHT_NS NS_PER_SECOND

// A signal costs its thread about as much as its sender: 2 us on bare metal, and ten times that in
// some virtual machines. The period is at least so many times the cost of a tick. A live view gets
// fewer samples, as its thread is the one that the program waits for.
#define COST_SHARE 30
#define LIVE_COST_SHARE 45

/**
 * A thread that is killed leaves its gate open. The next tick finds it gone, long before the kernel
 * could give its id to another. But a late tick must check, as a SIGSEGV would kill a stranger.
 */
static bool is_same_thread(const struct slot *slot)
{
	uint64_t start_ns;
	return proc_start_time((pid_t)slot->tid, &start_ns) && start_ns <= slot->time.first_ns;
}

/** Moves a running average on. One value far beyond it, as when the CPU was lost, counts little. */
static void average(uint64_t *mean_ns, uint64_t value_ns, uint64_t leeway_ns)
{
	*mean_ns = (15 * *mean_ns + MIN(value_ns, 2 * *mean_ns + leeway_ns)) / 16;
}

static void signal_thread(struct sampler *sampler, const struct slot *slot)
{
	uint64_t start_ns = monotonic_ns();
	syscall(SYS_tgkill, slot->pid, slot->tid, SIGSEGV);
	average(&sampler->send_ns, monotonic_ns() - start_ns, SAMPLE_PERIOD_NS / 16);
}

/** Gives threads the time to aim the samples, if they have asked for it. */
static void announce(const struct sampler *sampler)
{
	struct shmem_time *shared = &sampler->segment->shmem->time;
	if (!shared->aim_credit)
		return;
	uint64_t reach_ns = sampler->send_ns + ARRIVAL_NS, send_ns = monotonic_ns() + reach_ns;
	shared->reach_ns = (uint32_t)reach_ns;
	shared->send_ns = send_ns;
	while (monotonic_ns() < send_ns)
		__builtin_ia32_pause();
}

/** Returns whether the thread runs, or would like to. */
static bool send_sample(struct sampler *sampler, struct slot *slot, uint32_t weight_ns,
			bool is_late)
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
			signal_thread(sampler, slot);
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

/** Returns whether any thread was outside a system call, or has made one since the last tick. */
static bool tick(struct sampler *sampler, uint64_t now_ns)
{
	const struct shared_segment *segment = sampler->segment;
	struct shmem *shmem = segment->shmem;
	uint64_t last_ns = sampler->last_ns;
	uint32_t weight_ns = (uint32_t)MIN(sampler->period_ns + sampler->delay_ns, MAX_WEIGHT_NS);
	bool is_busy = false;
	announce(sampler);
	for (uint32_t i = 0; i < MIN(shmem->slots_used, segment->slot_count); i++) {
		struct slot *slot = &shmem->slots[i];
		is_busy |= send_sample(sampler, slot, weight_ns, now_ns - last_ns > LATE_NS) ||
			   slot->time.call_start_ns > last_ns;
		if (slot->time.is_confined)
			watch_confined(slot);
	}
	return is_busy;
}

void sampler_start(struct sampler *sampler, const struct shared_segment *segment, bool is_live)
{
	uint64_t now_ns = monotonic_ns();
	*sampler = (struct sampler){ .segment = segment,
				     .cost_share = is_live ? LIVE_COST_SHARE : COST_SHARE,
				     .last_ns = now_ns,
				     .due_ns = now_ns,
				     .period_ns = SAMPLE_PERIOD_NS,
				     .busy_ns = now_ns };
}

static void sample(struct sampler *sampler, uint64_t now_ns)
{
	average(&sampler->delay_ns, now_ns - sampler->due_ns, 4 * SAMPLE_PERIOD_NS);
	if (tick(sampler, now_ns))
		sampler->busy_ns = now_ns;
	average(&sampler->cost_ns, monotonic_ns() - now_ns, SAMPLE_PERIOD_NS / 16);

	uint64_t idle_period_ns = MIN((now_ns - sampler->busy_ns) / IDLE_SHARE, MAX_IDLE_PERIOD_NS);
	sampler->period_ns =
		MAX(MAX(SAMPLE_PERIOD_NS, sampler->cost_share * sampler->cost_ns), idle_period_ns);
	sampler->last_ns = now_ns;
	// A fixed period could fall in step with the program's loop.
	sampler->due_ns = now_ns + sampler->period_ns / 2 + hash_u64(now_ns) % sampler->period_ns;
}

void sampler_poll(struct sampler *sampler)
{
	uint64_t now_ns = sampler->segment ? monotonic_ns() : 0;
	if (!sampler->segment || now_ns < sampler->due_ns ||
	    atomic_exchange(&sampler->is_polled, true))
		return;
	if (now_ns >= sampler->due_ns)
		sample(sampler, now_ns);
	sampler->is_polled = false;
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
