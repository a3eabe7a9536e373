// Dividing a thread's time among its code, the kernel, the runtime and waiting.
//
// The wall clock is cheap, and times every system call. The thread's CPU clock and its count of
// sleeps cost a system call each, so they are read only at samples and after slow calls. What the
// wall clock has gained on the CPU clock since the last reading was spent off the CPU.
#include "timekeeping.h"

#include <linux/futex.h>
#include <linux/resource.h>
#include <linux/time.h>
#include <linux/time_types.h>

#include "cache.h"
#include "calls.h"
#include "confine.h"
#include "log.h"
#include "native.h"
#include "note.h"
#include "shmem.h"
#include "syscalls.h"

#define SLOW_CALL_NS 5000 // a faster system call cannot have slept
#define CLOCK_NOISE_NS 1000
#define CALIBRATION_TRIES 3
#define CATCH_UP_SAMPLES 8
#define MAX_UNSAMPLED_NS 5000000
#define RESUME_FLAG 0x10000 // the CPU sets it in the state that it saves at a fault

static uint64_t signal_cost_ns;

/** What has happened since the clocks were last read. */
struct interval {
	uint64_t cpu_ns, off_cpu_ns;
	bool has_slept, has_faulted, has_read_pages;
};

static void read_usage(struct timekeeper *time, struct interval *interval)
{
	struct rusage usage = { 0 };
	if (sys(getrusage, RUSAGE_THREAD, &usage) < 0)
		return;
	uint64_t faults = (uint64_t)(usage.ru_minflt + usage.ru_majflt);
	interval->has_slept = (uint64_t)usage.ru_nvcsw != time->sleeps;
	interval->has_faulted = faults != time->faults;
	interval->has_read_pages = (uint64_t)usage.ru_majflt != time->major_faults;
	time->sleeps = (uint64_t)usage.ru_nvcsw;
	time->faults = faults;
	time->major_faults = (uint64_t)usage.ru_majflt;
}

/** A confined thread may not ask, and is taken to have had a CPU all along. */
static struct interval read_clocks(struct timekeeper *time, bool counts_faults)
{
	struct __kernel_timespec cpu = { 0 };
	bool is_read =
		!confine_hides_clocks && sys(clock_gettime, CLOCK_THREAD_CPUTIME_ID, &cpu) == 0;
	uint64_t wall_ns = clock_now_ns(), elapsed_ns = wall_ns - time->wall_ns;
	uint64_t cpu_ns = is_read ? (uint64_t)cpu.tv_sec * NS_PER_SECOND + (uint64_t)cpu.tv_nsec
				  : time->cpu_ns + elapsed_ns;
	struct interval interval = { .cpu_ns = cpu_ns - time->cpu_ns,
				     .has_faulted = counts_faults };
	if (elapsed_ns > interval.cpu_ns + CLOCK_NOISE_NS)
		interval.off_cpu_ns = elapsed_ns - interval.cpu_ns;
	if (is_read && (counts_faults || interval.off_cpu_ns))
		read_usage(time, &interval);
	time->wall_ns = wall_ns;
	time->cpu_ns = cpu_ns;
	time->unassigned_ns += (int64_t)(interval.cpu_ns - time->in_calls_ns);
	time->in_calls_ns = 0;
	return interval;
}

static void add_preempted(struct thread *thread, uint64_t ns)
{
	thread->time.owed.preempted_ns += ns;
	if (ns)
		thread->slot->time.preempted_ns += ns;
}

static void send_owed(struct thread *thread, struct cache_place place, uint64_t time_ns)
{
	struct time_note note = thread->time.owed;
	thread->time.owed = (struct time_note){ 0 };
	note.log_position = log_position(thread, place.cursor);
	note.pc = place.pc;
	note.silent_calls = calls_take_silent(thread, place.cursor, place.is_calling);
	if (!thread->paused_log)
		note_send((struct note){ NOTE_TIME, .time_ns = time_ns }, &note, sizeof(note));
}

static uint64_t measure_signal_cost(void)
{
	uint64_t cost_ns = UINT64_MAX;
	for (int try = 0; try < CALIBRATION_TRIES; try++) {
		uint64_t start_ns = clock_now_ns();
		take_own_signal();
		cost_ns = MIN(cost_ns, clock_now_ns() - start_ns);
	}
	return cost_ns;
}

/**
 * A sample stands for the sampler's mean interval, which is unbiased if the thread had a CPU at
 * that moment. It may not have had one, or ticks may have been missed, so the weights also steer
 * towards the CPU clock. They do that gently, as a few large ones would add noise, unless
 * the recorder has been away for long.
 */
static uint64_t weigh_sample(struct timekeeper *time, int64_t interval_ns)
{
	int64_t weight_ns = interval_ns + (time->unassigned_ns - interval_ns) / CATCH_UP_SAMPLES;
	weight_ns = MAX(weight_ns, time->unassigned_ns - CATCH_UP_SAMPLES * interval_ns);
	weight_ns = confine_hides_clocks ? interval_ns : MAX(weight_ns, 0);
	time->unassigned_ns -= weight_ns;
	return (uint64_t)weight_ns;
}

/** Returns the program's share of a sample that was neither aimed nor caught. */
static uint64_t charge_usual(struct timekeeper *time, uint32_t interval_ns, bool is_placed)
{
	uint64_t weight_ns = weigh_sample(time, interval_ns);
	uint64_t own_ns = is_placed ? weight_ns - MIN(weight_ns, signal_cost_ns) : 0;
	time->owed.recorder_ns += weight_ns - own_ns;
	return own_ns;
}

/** Few of these land, and each weighs much. What CPU time they leave over is the recorder's. */
static uint64_t charge_aimed(struct timekeeper *time, uint32_t interval_ns, bool is_placed,
			     struct aim_result aimed)
{
	// Ticks may have been missed, and then the time is not all this sample's to spend.
	bool is_behind = time->unassigned_ns > 2 * (int64_t)interval_ns;
	uint64_t weight_ns = is_behind ? weigh_sample(time, interval_ns) : interval_ns;
	time->unaimed_ns += is_behind ? (int64_t)weight_ns : time->unassigned_ns;
	time->unassigned_ns = is_behind ? time->unassigned_ns : 0;

	weight_ns -= MIN(weight_ns, signal_cost_ns + aimed.held_ns);
	uint64_t own_ns = is_placed ? weight_ns * aimed.percent / 100 : 0;
	time->unaimed_ns -= (int64_t)own_ns;
	time->owed.recorder_ns += (uint64_t)MAX(time->unaimed_ns, 0);
	time->unaimed_ns = MIN(time->unaimed_ns, 0);
	return own_ns;
}

/** Without a @machine, the thread was in the runtime. */
static void take_sample(struct thread *thread, uint32_t interval_ns,
			const struct sigcontext *machine)
{
	struct timekeeper *time = &thread->time;
	struct time_note *owed = &time->owed;
	struct cache_place place = { 0 };
	uint64_t start_ns = clock_now_ns();
	bool is_placed = machine && marks_locate(thread, machine, &place) &&
			 !log_is_nearly_full(thread, place.cursor) && note_has_room(sizeof(*owed));

	// A signal that comes during a page fault is delivered before the instruction runs again.
	bool may_fault = is_placed && machine->eflags & RESUME_FLAG;
	struct interval interval = read_clocks(time, may_fault);
	struct aim_result aimed = aim_take_result(&time->aim, start_ns);
	uint64_t own_ns = aimed.is_usual ? charge_usual(time, interval_ns, is_placed)
					 : charge_aimed(time, interval_ns, is_placed, aimed);
	bool has_waited = may_fault && interval.has_slept && interval.has_read_pages;
	add_preempted(thread, has_waited ? 0 : interval.off_cpu_ns);
	if (!is_placed)
		return;

	if (boot_parameters.logs_times && !time->visit_ns)
		owed->stall_ns += signal_cost_ns + (clock_now_ns() - start_ns);
	*(may_fault && interval.has_faulted ? &owed->kernel_ns : &owed->user_ns) = own_ns;
	owed->code = place.code;
	if (has_waited) {
		owed->wait_ns = interval.off_cpu_ns;
		owed->wait_cause = WAIT_PAGE_FAULT;
		thread->slot->time.wakeups++;
	}
	send_owed(thread, place, start_ns - owed->wait_ns);
}

bool time_take_sample(struct thread *thread, const siginfo_t *info,
		      const struct sigcontext *machine)
{
	_Atomic uint32_t *weight = thread->time.is_open ? &thread->slot->time.weight_ns : NULL;
	// The kernel names no sender from outside the PID namespace, and forgets it once the user
	// has too many signals pending.
	bool is_sample = info->si_code == SI_TKILL
				 ? !info->si_pid || (uint32_t)info->si_pid == shmem_recorder_pid()
				 : info->si_code == SI_USER && !info->si_pid && weight && *weight;
	if (!weight || !*weight)
		return is_sample;

	// Two signals of one number become one, so any other SIGSEGV may hide the sample.
	uint32_t interval_ns = atomic_exchange(weight, is_sample ? 0 : WEIGHT_IN_DOUBT);
	if (interval_ns > WEIGHT_IN_DOUBT)
		take_sample(thread, interval_ns, is_sample ? machine : NULL);
	return is_sample;
}

void time_enter_runtime(struct thread *thread, bool by_fault)
{
	// Half of a signal's cost is in its delivery, which is past.
	if (boot_parameters.logs_times && !thread->time.visit_ns)
		thread->time.visit_ns = clock_now_ns() - (by_fault ? signal_cost_ns / 2 : 0);
}

/** The gate is closed. */
static void end_visit(struct timekeeper *time, uint64_t now_ns)
{
	time->owed.stall_ns += time->visit_ns ? now_ns - time->visit_ns : 0;
	time->visit_ns = 0;
}

static void start_clocks(struct thread *thread)
{
	struct timekeeper *time = &thread->time;
	read_clocks(time, true);
	time->unassigned_ns = 0;
	time->random = time->wall_ns;
	time->next_call_ns = (int64_t)(time->wall_ns % SAMPLE_PERIOD_NS);
	thread->slot->time.first_ns = time->wall_ns;
	thread->slot->time.is_confined = confine_hides_clocks;
}

static bool is_timed(const struct thread *thread)
{
	return thread->slot && !boot_parameters.is_debugged;
}

void time_leave_runtime(struct thread *thread)
{
	struct timekeeper *time = &thread->time;
	if (likely(time->is_open && !time->visit_ns) || !is_timed(thread))
		return;
	if (!time->wall_ns)
		start_clocks(thread);
	gate_close(thread);
	// A signal's return would make the kernel forget the deadline of a call to restart.
	bool may_open = !thread->restart;
	if (may_open && !signal_cost_ns)
		signal_cost_ns = measure_signal_cost();
	uint64_t hold_ns = may_open ? aim_plan(thread) : 0;
	if (time->visit_ns) {
		end_visit(time, clock_now_ns() + hold_ns);
		send_owed(thread, (struct cache_place){ thread->pc, thread->log }, 0);
	}
	if (may_open)
		gate_open(thread);
	if (hold_ns)
		aim_hold(thread);
}

static unsigned futex_command(const struct call *call)
{
	return call->number == __NR_futex ? (unsigned)call->arguments[1] & FUTEX_CMD_MASK : -1u;
}

static void publish_call(const struct thread *thread, uint64_t start_ns)
{
	atomic_store_explicit(&thread->slot->time.call_start_ns, start_ns, memory_order_release);
}

void time_begin_call(const struct call *call)
{
	struct thread *thread = call->thread;
	struct timekeeper *time = &thread->time;
	if (!is_timed(thread))
		return;
	time->aim.is_catching = true;
	gate_close(thread);
	time->aim.is_catching = false;
	if (!time->wall_ns)
		start_clocks(thread);
	struct slot_time *shared = &thread->slot->time;
	shared->call_pc = time->call_pc = thread->pc;
	shared->call_number = time->call_number =
		(uint32_t)MIN((uint64_t)call->number, WAIT_UNKNOWN);
	shared->call_lock = time->call_lock = call->number == __NR_futex ? call->arguments[0] : 0;
	time->call_start_ns = time->visit_ns ? clock_now_ns() : quick_clock_now_ns(&time->clock);
	end_visit(time, time->call_start_ns);
	publish_call(thread, thread->paused_log ? 0 : time->call_start_ns);
}

void time_note_result(const struct call *call, long result)
{
	unsigned command = futex_command(call);
	bool wakes = command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET ||
		     command == FUTEX_WAKE_OP || command == FUTEX_REQUEUE ||
		     command == FUTEX_CMP_REQUEUE;
	if (call->thread->time.call_start_ns)
		call->thread->time.owed.has_woken =
			wakes ? result > 0 : command == FUTEX_UNLOCK_PI && result == 0;
}

/** Splits the @call_ns of a slow call, and returns the part that was on the CPU. */
static uint64_t split_slow_call(struct thread *thread, uint64_t start_ns, uint64_t call_ns)
{
	struct timekeeper *time = &thread->time;
	struct interval interval = read_clocks(time, false);
	if (confine_hides_clocks && thread->slot->time.slept_in_call_ns == start_ns)
		interval = (struct interval){ .off_cpu_ns = call_ns, .has_slept = true };
	uint64_t off_cpu_ns = MIN(interval.off_cpu_ns, call_ns);
	if (interval.has_slept && off_cpu_ns) {
		time->owed.wait_ns = off_cpu_ns;
		time->owed.wait_cause = time->call_number;
		thread->slot->time.wakeups++;
	}
	add_preempted(thread, interval.off_cpu_ns - time->owed.wait_ns);
	return call_ns - off_cpu_ns;
}

/** Returns the weight of the sample that falls within the next @cpu_ns of short calls, or 0. */
static uint64_t sample_short_call(struct timekeeper *time, uint64_t cpu_ns)
{
	time->next_call_ns -= (int64_t)cpu_ns;
	if (time->next_call_ns >= 0)
		return 0;
	// A fixed period could fall in step with the program's loop.
	uint64_t period_ns = SAMPLE_PERIOD_NS / 2 + time_random(time, SAMPLE_PERIOD_NS);
	time->next_call_ns += (int64_t)period_ns;
	return period_ns;
}

void time_end_call(struct thread *thread, uint64_t now_ns)
{
	struct timekeeper *time = &thread->time;
	struct time_note *owed = &time->owed;
	uint64_t start_ns = time->call_start_ns, cpu_ns = now_ns - MIN(now_ns, start_ns);
	time->call_start_ns = 0;
	if (!start_ns || !thread->slot)
		return;
	publish_call(thread, 0);
	time->aim.previous_end_ns = time->aim.call_end_ns;
	time->aim.call_end_ns = now_ns;
	if (cpu_ns >= SLOW_CALL_NS)
		cpu_ns = split_slow_call(thread, start_ns, cpu_ns);
	time->in_calls_ns += cpu_ns;
	owed->kernel_ns = owed->wait_ns || cpu_ns >= SAMPLE_PERIOD_NS / 2
				  ? cpu_ns
				  : sample_short_call(time, cpu_ns);
	if (owed->kernel_ns || owed->wait_ns || owed->has_woken || owed->stall_ns) {
		owed->lock = time->call_lock;
		send_owed(thread, (struct cache_place){ time->call_pc, thread->log }, start_ns);
	}
	time->visit_ns = boot_parameters.logs_times ? now_ns : 0;
}

struct own_wait time_begin_own_wait(void)
{
	struct thread *thread = thread_current();
	struct own_wait wait = { .was_open = thread->time.is_open };
	if (!thread->slot || !thread->time.wall_ns)
		return wait;
	gate_close(thread);
	publish_call(thread, 0);
	wait.start_ns = clock_now_ns();
	return wait;
}

void time_end_own_wait(struct own_wait wait)
{
	struct thread *thread = thread_current();
	struct timekeeper *time = &thread->time;
	if (!wait.start_ns)
		return;
	struct interval interval = read_clocks(time, false);
	uint64_t length_ns = time->wall_ns - wait.start_ns;
	uint64_t blocked_ns =
		confine_hides_clocks ? length_ns : MIN(interval.off_cpu_ns, length_ns);
	add_preempted(thread, interval.off_cpu_ns - MIN(interval.off_cpu_ns, blocked_ns));
	thread->slot->time.wakeups += interval.has_slept;

	// No sample can fall within the wait, so its CPU time is counted here.
	time->owed.recorder_ns += length_ns;
	time->unassigned_ns -= (int64_t)(length_ns - blocked_ns);
	// A recorder that only gets a CPU by these waits takes no samples. Later code is not to
	// blame.
	int64_t unsampled_ns = MAX(time->unassigned_ns - MAX_UNSAMPLED_NS, 0);
	time->owed.recorder_ns += (uint64_t)unsampled_ns;
	time->owed.unsampled_ns += (uint64_t)unsampled_ns;
	time->unassigned_ns -= unsampled_ns;
	if (time->call_start_ns) {
		time->call_start_ns += length_ns;
		time->owed.stall_ns += boot_parameters.logs_times ? length_ns : 0;
		publish_call(thread, thread->paused_log ? 0 : time->call_start_ns);
	}
	if (wait.was_open)
		gate_open(thread);
}

void time_finish(struct thread *thread)
{
	struct timekeeper *time = &thread->time;
	if (!thread->slot || !time->wall_ns)
		return;
	gate_close(thread);
	time_end_call(thread, clock_now_ns());
	send_owed(thread, (struct cache_place){ thread->pc, thread->log }, 0);
}
