// A process that stops its own threads through ptrace, from a child that shares its memory, as
// LeakSanitizer does. A stopped thread must hold neither the lock nor the cache, which that child
// needs, and must show it the program's registers and stack. So it is *parked* first.
#pragma once

#include "syscalls.h"

long call_ptrace(struct call *call);

/** Sleeps while *@word is @value, and returns true; or returns false unless threads are to park. */
bool parking_wait(_Atomic uint32_t *word, uint32_t value);
