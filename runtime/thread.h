// The runtime's state for one thread of the program. GS points at it; FS stays the program's.
#pragma once

#include <asm/sigcontext.h>
#include <asm/siginfo.h>
#include <asm/signal.h>
#include <asm/ucontext.h>
#include <linux/signal.h>

#include "layout.h"
#include "record/software/handover.h"
#include "system.h"
#include "timekeeping.h"
#include "x86/emit.h"

/** Translated code keeps the log's cursor in this register, and the program's value in `regs`. */
#define LOG_REGISTER R11

#define RECENT_ENTRIES 128
#define MAX_VECTOR_STATE_BYTES (32ul << 10)

/** A signal that has arrived, and waits for the thread to reach the dispatcher. */
struct arrival {
	siginfo_t info;
	sigset_t mask;		   // the real mask that the handler will return to
	sigset_t mask_in_force;	   // differs from `mask` in calls such as sigsuspend
	bool is_fault;		   // raised by an instruction: it cannot be blocked or ignored
	struct sigcontext machine; // for the fault's details; the registers are not the program's
	uint64_t context_flags;
	uint32_t vector_state_size;
	uint8_t *vector_state;
};

enum attention {
	ATTENTION_ARRIVAL = 1,	 // `arrival` is filled, and other signals are blocked
	ATTENTION_SENT_SEGV = 2, // `sent_segv` is filled, and the program does not block it
};

/** A debugger's order to go one instruction at a time, until it is outside the range. */
struct step {
	bool is_on;
	uint64_t pc; // of the one that runs
	uint64_t start, end;
};

/** See keys.h. */
struct open_keys {
	bool are_open;
	uint32_t rights; // the program's
	sigset_t mask;
};

/** The routines of switch.h by which an exit stub leaves the cache. */
enum way_out {
	WAY_OUT_PLAIN,
	WAY_OUT_CALL,
	WAY_OUT_RETURN,
	WAY_OUT_JUMP,
	WAYS_OUT,
};

struct thread {
	// The program's state while the runtime runs. Translated code also spills to `regs`.
	uint64_t regs[X86_REGISTERS];
	uint64_t flags;
	uint64_t pc;
	uint8_t *log;
	struct thread *self;
	uint8_t *stack_top;
	const uint8_t *destination; // in the cache, for cache_enter()
	struct held_call *calls;    // the innermost one
	uint32_t exit;		    // why the thread left the cache
	_Atomic uint32_t attention;
	_Atomic uint32_t in_use;
	int32_t restart;      // an enum restart_code, if a tracer interrupted the system call at pc
	uint64_t kicked_from; // see runtime_header.kick
	uint64_t target;      // of the return or jump that the dispatcher is to make
	uint64_t gate_sp;     // the runtime's, during a system call of the program
	void (*leave[WAYS_OUT])(void); // for exit stubs

	uint64_t lookup_bases[2]; // see lookup.h
	struct held_call *calls_base;
	// So many of the calls that were held at this place in the log are accounted for.
	const uint8_t *reported_cursor;
	size_t reported_calls;

	struct thread *next;	   // all threads ever made, for reuse
	_Atomic uint32_t in_cache; // it runs, or holds an address of, translated code
	uint32_t epoch;		   // the cache's epoch at the last timestamp in the log
	struct call *_Atomic call; // the system call that is under way
	uint64_t known_breaks;	   // see seals_explain_fault()
	uint64_t program_gs;
	uint32_t pid, tid;    // in its own namespace
	uint64_t filter_set;  // see filters.h
	const char *obstacle; // that the signal handler has met, for native_hand_back()
	bool must_step;	      // the next instruction cannot check its own bytes
	struct open_keys keys;
	struct rseq_registration rseq; // to be made when the runtime leaves
	_Atomic bool is_leaving;

	// The waypoint at pc has been acted on. Translated code clears the flag.
	uint32_t passed_waypoint;
	uint64_t passed_sp;

	// See probes.c.
	struct probed_call *probed_calls; // outermost first; the memory is kept for the next thread
	uint32_t probed_depth;
	uint64_t return_bound; // a return is looked at if its stack pointer plus this is not
			       // negative

	struct step step;
	uint32_t due_halt; // an enum halt_reason
	uint32_t caught_syscall;
	uint64_t caught_pc;  // of the system call whose entry has been told, until that returns
	uint64_t trapped_pc; // of the instruction that has hit a watchpoint, until its code is done
	bool is_signal_approved; // the next arrival is one that the debugger has sent

	// Translations that the dispatcher found in this generation, to spare it the lock.
	uint32_t generation;
	struct {
		uint64_t pc;
		const uint8_t *code;
	} recent[RECENT_ENTRIES];

	// The log.
	struct slot *slot; // null if the thread is not recorded
	uint8_t *slot_memory;
	uint8_t *discard_chunk; // written and never read, if the thread is not recorded
	uint8_t *chunk, *chunk_end;
	uint64_t chunk_number;
	uint64_t chunk_ns;	// when it was begun
	uint32_t chunk_bytes;	// of the last one in the slot
	uint32_t guarded_areas; // a bit for each, and then one for the discard chunk
	bool log_running;	// the last that the log says is that the program runs
	uint8_t *paused_log;	// the cursor in the slot's chunk, while tracing is off

	struct timekeeper time;

	// Signals, as the program sees them.
	struct sigaction *actions; // indexed by signal number
	stack_t program_altstack;
	bool segv_blocked;
	bool has_sent_segv;
	siginfo_t sent_segv;
	siginfo_t forced; // what fault_on_purpose() stands for
	bool forced_is_fault;
	int copy_signal; // why copy_checked() last failed
	bool has_forced_mask;
	sigset_t forced_mask; // the real mask, if signals were blocked for fault_on_purpose()
	struct arrival arrival;
	stack_t altstack; // ours

	// From the parent to the child of a clone.
	struct {
		uint64_t flags;
		uint64_t time_ns;
		uint64_t seed;	     // see repeatable.h
		uint32_t parent_tid; // as the recorder knows it
		sigset_t mask;
	} birth;
	struct sigaction own_actions[SIGNAL_COUNT + 1];
};

static inline struct thread *thread_current(void)
{
	struct thread *thread;
	__asm__("mov %%gs:%c1, %0" : "=r"(thread) : "i"(THREAD_SELF));
	return thread;
}

/** Returns a cleared thread. The caller holds the lock. */
struct thread *thread_new(void);

/** Makes @thread that of the calling kernel thread. */
void thread_adopt(struct thread *thread);

/** Returns the first of all threads, in use or not. */
struct thread *thread_first(void);

/** Tells whether the calling thread is the only one in this memory. */
bool thread_is_alone(void);

/** Frees a thread that no kernel thread runs in this memory. */
void thread_release(struct thread *thread);

/** Copies between @regs, in the instruction set's order, and a signal context. */
void registers_from_context(uint64_t regs[X86_REGISTERS], const struct sigcontext *context);
void registers_to_context(struct sigcontext *context, const uint64_t regs[X86_REGISTERS]);
