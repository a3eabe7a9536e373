// The program's seccomp filters, as it sets them. See record/software/filters.h.
#pragma once

#include "syscalls.h"

/** A filter keeps threads from reading their own CPU clocks and counts. */
extern bool confine_hides_clocks __attribute__((visibility("hidden")));

void confine_init(void);

/** Makes the @call, seccomp or prctl, that sets the filter at @vaddr, or strict mode for 0. */
long confine_set(struct call *call, uint64_t vaddr, bool for_all_threads);

/** Tells whether the kernel would let @call pass, so that the runtime may stand in for it. */
bool confine_allows(const struct call *call);

/** Names what a new runtime would need after an exec by @thread, and is forbidden; or NULL. */
const char *confine_find_need_of_exec(const struct thread *thread);

/** @call is about to make the vdso unusable. Hands the process back if it then has no clock. */
void confine_require_clock(const struct call *call);
