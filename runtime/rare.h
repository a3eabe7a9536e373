// Instructions at thread.pc that the dispatcher runs, or looks at, as they are too rare for code of
// their own. In any odd case the process is handed back, and the CPU decides.
#pragma once

#include "cache.h"

#define XBEGIN_BYTES 6

/** Returns if the instruction of an EXIT_POPF or EXIT_WRPKRU may run translated. */
void rare_check(struct thread *thread, enum exit_kind kind);

void rare_run_legacy_syscall(struct thread *thread, unsigned length);
void rare_run_far_return(struct thread *thread, bool is_iret);

/** A transaction may always abort, and under the recorder it does. */
void rare_abort_transaction(struct thread *thread, int32_t distance);

static inline bool rare_is_vsyscall(uint64_t pc)
{
	return ALIGN_DOWN(pc, PAGE_BYTES) == 0xffffffffff600000u;
}

void rare_run_vsyscall(struct thread *thread);
