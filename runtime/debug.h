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

/** Shows the debugger the thread's arrival, and returns only if that is to be delivered. */
void debug_offer_signal(struct thread *thread);

/** Lets the calling thread outlive the recorder. */
void debug_leave(void);
