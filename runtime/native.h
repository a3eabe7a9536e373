// The ways into the runtime from the program's own code, and back.
#pragma once

#include "thread.h"

/** Filled in by the recorder as it injects the runtime. */
extern struct boot boot_parameters __attribute__((visibility("hidden")));

// boot.c

/** Where a program starts after exec, and where each thread of one that already runs comes in. */
_Noreturn void boot_main(void);
_Noreturn void boot_join(struct joiner *joiner);

/** Sends a process whose runtime has not started yet back to its own code. */
_Noreturn void boot_give_up(void);

// native.c

/** Runs the program's own code from @state. Every signal is blocked. */
_Noreturn void native_resume(const struct native_state *state, uint64_t gs_base);

/** Gives back all that the runtime has taken over, together with the other threads. */
_Noreturn void native_leave(struct thread *thread);

// Each of these hands the process back, to run natively, and tells the user @why.

#define TOO_MANY_MAPPINGS "it has too many mappings; raise the sysctl vm.max_map_count"

/** For what the program is about to do at thread.pc. */
_Noreturn void native_hand_back(struct thread *thread, const char *why);

/** From anywhere but the signal handler. The thread will not enter the cache again. */
void native_leave_soon(const char *why);

/** Likewise, and drops whatever the runtime was in the middle of. */
_Noreturn void native_give_up(const char *why);

/** Tells whether a SIGSEGV only calls the thread to the dispatcher, for it to leave. */
bool native_is_call_to_leave(const siginfo_t *info);
