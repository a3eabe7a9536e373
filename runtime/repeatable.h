// With --repeatable, what differs from one run or machine to the next is replaced: the place of the
// stack, the kernel's random bytes, the vdso, whose loops depend on the time, and the CPU's
// features.
#pragma once

#include "syscalls.h"

/** Rewrites the stack of a program that has just been loaded, at @sp. Returns its new place. */
uint64_t repeatable_start(uint64_t sp);

/** Returns the next of the process's random numbers. */
uint64_t repeatable_next_word(void);

/** Gives the child of a fork its own numbers. @seed is one that its parent has drawn. */
void repeatable_reseed(uint64_t seed);

/** Replaces the random bytes that @call may have read, @size in all. */
void repeatable_take_result(const struct call *call, long size);

// fixed_cpu.c

/** Runs the CPUID, or else the XGETBV, at thread.pc. */
void fixed_cpu_run(struct thread *thread, bool is_cpuid);

/** Returns what AT_HWCAP is on that CPU. */
uint32_t fixed_cpu_capabilities(void);
