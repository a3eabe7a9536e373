// Restartable sequences. The kernel would never see a translated critical section, and so never
// abort one. So no thread is registered while the runtime runs, and its area names no CPU.
#pragma once

#include "syscalls.h"

long call_rseq(const struct call *call);

/** Takes over the registration that a thread has as it is joined. */
void rseq_take_over(struct thread *thread, const struct joiner *joiner);

/** Registers the thread as it would be without the runtime. */
void rseq_restore(const struct thread *thread);
