// Where a thread's time goes: samples of its CPU time, and the lengths of its calls and waits.
//
// The signal handler may touch a `struct timekeeper` only while the thread's sample gate is open,
// and the rest of the runtime only while it is closed. So neither needs a lock.
#pragma once

#include <asm/sigcontext.h>
#include <asm/siginfo.h>

#include "quick_clock.h"
#include "record/software/time_protocol.h"

struct call;
struct thread;

/** See sample_aim.c. */
struct aim {
	uint64_t call_end_ns, previous_end_ns; // of the last two system calls
	bool is_catching;		       // the gate is being closed for the next

	// The sample that is expected before the deadline.
	uint64_t deadline_ns, hold_start_ns;
	uint64_t delay_ns; // from its sending to the end of the hold
	_Atomic uint64_t hold_end_ns;
	_Atomic uint64_t percent; // of the usual weight; 0 once it has come
};

struct timekeeper {
	bool is_open; // the gate

	// As last read. The first is 0 before the thread has run.
	uint64_t wall_ns, cpu_ns;
	uint64_t sleeps, faults, major_faults;

	uint64_t in_calls_ns;  // of the CPU time since then, what short system calls took
	int64_t unassigned_ns; // CPU time outside system calls, less the weights of its samples
	int64_t next_call_ns;  // how much more time short system calls take before a sample
	int64_t unaimed_ns;    // the CPU time that aimed samples stand in for, less their weights
	uint64_t random;
	struct aim aim;

	// The program's system call that is under way.
	uint64_t call_start_ns; // 0 if there is none
	struct quick_clock clock;
	uint64_t call_pc, call_lock;
	uint32_t call_number;

	uint64_t visit_ns;     // with --timing: since when the runtime holds the thread up, or 0
	struct time_note owed; // what goes into the next note
};

/** Returns a number below @limit. */
static inline uint64_t time_random(struct timekeeper *time, uint64_t limit)
{
	time->random = time->random * 6364136223846793005u + 1442695040888963407u;
	return (time->random >> 32) % limit;
}

// timekeeping.c

/** Tells whether a SIGSEGV is the sampler's, and if so takes the sample. For the handler. */
bool time_take_sample(struct thread *thread, const siginfo_t *info,
		      const struct sigcontext *machine);

/** The thread has left the cache, by a fault of the runtime's own if @by_fault. */
void time_enter_runtime(struct thread *thread, bool by_fault);

/** The thread is about to enter the cache. */
void time_leave_runtime(struct thread *thread);

/** The thread is about to make @call, which is at thread.pc. */
void time_begin_call(const struct call *call);

/** The call has returned @result. */
void time_note_result(const struct call *call, long result);

/** Ends the system call that is under way, if there is one, at @now_ns. */
void time_end_call(struct thread *thread, uint64_t now_ns);

/** A wait that the program would not have had by itself. */
struct own_wait {
	uint64_t start_ns;
	bool was_open;
};

struct own_wait time_begin_own_wait(void);
void time_end_own_wait(struct own_wait wait);

/** Passes on what is owed. The thread gets no more samples unless it enters the cache again. */
void time_finish(struct thread *thread);

// sample_gate.c

/** Faults, and returns from the signal handler. */
void take_own_signal(void);

/** The thread must have a slot. */
void gate_open(struct thread *thread);

/** Returns once no sample is on its way. */
void gate_close(struct thread *thread);

/** Keeps samples from all of the process and waits for those on their way, or undoes that. */
void gate_hold_all(bool holds);

// sample_aim.c

/**
 * Takes up the sampler's announcement if a system call has just ended. The gate is closed. Returns
 * about how long the thread must hold once that is open, or 0.
 */
uint64_t aim_plan(struct thread *thread);

void aim_hold(struct thread *thread);

struct aim_result {
	bool is_usual;	  // the sample was neither aimed nor caught, and the rest does not apply
	uint64_t percent; // of the usual weight
	uint64_t held_ns;
};

/** A sample has come. For the handler. */
struct aim_result aim_take_result(struct aim *aim, uint64_t now_ns);
