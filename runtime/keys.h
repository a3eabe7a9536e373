// Protection keys, by which a program can keep itself, and so the translator, from reading its
// code.
#pragma once

#include "thread.h"

#define UNKNOWN_KEY (-1) // as the kernel chooses one for memory that is only executable

/** Takes note that code may have @key. */
void keys_note(int key);
bool keys_guard_code(void);

/** Lets @thread read all code until keys_close(). No signal arrives meanwhile, to save those
 * rights. */
void keys_open(struct thread *thread);
void keys_close(struct thread *thread);

/** Tells whether the runtime's own memory stays writable under @rights. */
static inline bool keys_spare_runtime(uint32_t rights)
{
	return !(rights & 3);
}
