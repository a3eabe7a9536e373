// The ways into the runtime from the program's own code, and back.
#pragma once

#include "thread.h"

/** Filled in by the recorder as it injects the runtime. */
extern struct boot boot_parameters __attribute__((visibility("hidden")));

// boot.c

/** Where a program starts after exec, and where each thread of one that already runs comes in. */
_Noreturn void boot_main(void);
_Noreturn void boot_join(struct joiner *joiner);

/** If a process that already runs is being joined, sends it back to its own code. */
void boot_give_up(void);

// native.c

/** Runs the program's own code from @state. Every signal is blocked. */
_Noreturn void native_resume(const struct native_state *state, uint64_t gs_base);

/** Gives back all that the runtime has taken over, together with the other threads. */
_Noreturn void native_leave(struct thread *thread);

/** For @what the program does at thread.pc, ends the recording of a guest, or else the program. */
_Noreturn void native_refuse(struct thread *thread, const char *what);
