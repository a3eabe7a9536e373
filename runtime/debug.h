// Halting for a debugger. Breakpoints are exits in translated code, so the program's own bytes
// never change. Children of the debugged process have no slot, and never halt.
#pragma once

#include "thread.h"

/** Halts a program that has just been loaded. */
_Noreturn void debug_start(struct thread *thread);

/** Tells whether code at @pc needs an exit to debug_reach(). */
bool debug_breaks_at(uint64_t pc);

/** Halts if there is a breakpoint at thread.pc, unless a signal comes first. */
void debug_reach(struct thread *thread);

/** Halts if the thread's step is done, or if all are to. With @has_branched it has left a step. */
void debug_visit(struct thread *thread, bool has_branched);

/** Runs the system call at thread.pc, with the halts that are wanted around it. */
void debug_run_syscall(struct thread *thread, unsigned length);

/** Gives a new thread the watchpoints. Its signals are blocked. */
void debug_start_thread(struct thread *thread);

/** What the signal handler is to do about a trap. */
enum trap_verdict {
	TRAP_IS_PROGRAMS,
	TRAP_IS_HANDLED,
	TRAP_NEEDS_HALT, // so the thread must leave the cache
};

/** Takes any signal, and tells whether it is a watchpoint's. */
enum trap_verdict debug_take_trap(struct thread *thread, const siginfo_t *info,
				  struct sigcontext *machine);

/** Shows the debugger the thread's arrival, and returns only if that is to be delivered. */
void debug_offer_signal(struct thread *thread);

/** Lets the calling thread outlive the recorder. */
void debug_leave(void);
