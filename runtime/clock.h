// The time, as the recorder's CLOCK_MONOTONIC has it.
#pragma once

#include "record/software/handover.h"

/** The process may not read the TSC, and so not use the vdso's clock either. */
extern bool clock_lacks_tsc __attribute__((visibility("hidden")));

/** How far the process's own clock is ahead, in its time namespace. */
extern int64_t clock_offset_ns __attribute__((visibility("hidden")));

void clock_init(const struct boot *boot);

/** The program is about to move, unmap or protect the vdso. */
void clock_leave_vdso(void);

bool clock_uses_vdso(void);

uint64_t clock_now_ns(void);
uint64_t clock_date_seconds(void);

/** Returns a time later than any that was read before the call. */
uint64_t clock_next_ns(void);
