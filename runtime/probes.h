// The calls of functions of --args and --slower-than. No return address is changed: a held call
// that has been logged returns through the dispatcher, and other returns check thread.return_bound.
#pragma once

#include "thread.h"

#define NO_RETURN_BOUND (1ul << 63)

/** Acts on a waypoint at thread.pc. */
void probes_reach(struct thread *thread, struct waypoint waypoint);

/** The thread is about to run the return at thread.pc. */
void probes_return(struct thread *thread);
