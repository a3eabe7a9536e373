// What a thread and the recorder share to find out where the thread's time goes. Freestanding.
//
// The recorder's sampler sends a running thread a SIGSEGV, the one signal that the runtime always
// handles and never blocks. A signal would cut a system call short, so each thread has a gate that
// it closes first, and no sample is sent, or left pending, while that is closed.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "packet/hint.h"

enum sample_gate {
	GATE_CLOSED,
	GATE_OPEN,
	GATE_SENDING, // only the sampler may change this
	GATE_SENT,    // open, and a sample may still be pending
};

/** A value of `weight_ns`: the signal may have merged with a fault, so another may be sent. */
#define WEIGHT_IN_DOUBT 1

/** The part of a slot that is about time. */
struct slot_time {
	_Alignas(64) _Atomic uint32_t gate;
	_Atomic uint32_t weight_ns; // of the sample on its way; its handler sets it to 0
	_Atomic uint32_t held_pid;  // while this is the slot's pid, it gets no samples
	_Atomic bool is_confined;   // by a seccomp filter, so it cannot read its own clocks
	uint64_t first_ns;	    // when the gate first opened

	// The program's system call that is under way. The other fields are set before the time.
	_Atomic uint64_t call_start_ns; // 0 if there is none
	uint64_t call_pc, call_lock;
	uint32_t call_number;

	// The sampler sets it to `call_start_ns` once it has seen a confined thread asleep.
	_Atomic uint64_t slept_in_call_ns;

	// Totals, which tell how much of the kernel's figure for the run queue followed a wake-up.
	_Atomic uint64_t preempted_ns;
	_Atomic uint32_t wakeups;
};

/** What the threads and the sampler share in order to aim samples. See runtime/sample_aim.c. */
struct shmem_time {
	_Alignas(64) _Atomic uint64_t send_ns; // of the last tick that was announced
	_Atomic uint32_t
		reach_ns; // a signal takes less time to arrive; the announcement is so early
	_Atomic uint32_t
		aim_credit; // ticks are announced until so many samples in a row have landed
};

/** Which code a sample found the thread in. */
enum sampled_code {
	CODE_OWN, // a copy of one of the program's instructions
	CODE_CONDITIONAL,
	CODE_CALL,
	CODE_RETURN,
	CODE_INDIRECT,
	CODE_LOOKUP, // of the target of an indirect branch; in a mark, also of a return
	CODE_ADDED,  // nothing that the program has a counterpart of
	CODE_RETURN_LOOKUP,
	CODE_KINDS,
};

/** The payload of a NOTE_TIME: what has passed since the last one. */
struct time_note {
	uint64_t log_position; // as `log_head`; all of the log before it is final
	uint64_t pc;	       // the instruction that is next there, or the system call

	uint64_t user_ns, kernel_ns; // CPU time that goes to that place
	uint64_t recorder_ns;	     // in the runtime, or waiting for the recorder
	uint64_t unsampled_ns;	     // of that, what it ran while no sample came

	// Off the CPU.
	uint64_t wait_ns;      // asleep in the kernel, from the note's time on, and then runnable
	uint64_t preempted_ns; // runnable all along

	uint64_t stall_ns;   // with --timing: how long the runtime has held the thread up just here
	uint64_t lock;	     // the futex that it waited on, or has woken a waiter of
	uint32_t wait_cause; // see HINT_WAIT
	uint32_t silent_calls; // held back, and made since the last entry or note
	uint8_t code;	       // an enum sampled_code, for `user_ns`
	bool has_woken;
};
