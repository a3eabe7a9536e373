// The functions at which a snapshot is written, tracing starts or stops, or a probe is.
#pragma once

#include "thread.h"

// The callers of these five hold the lock.

void waypoints_add(const struct waypoint *list, uint32_t count);

/** Waits for those of the file that the calling thread has just told the recorder of. */
void waypoints_fetch(void);

void waypoints_remove(struct span span);

/** Returns the waypoint_actions of the instruction at @pc. */
unsigned waypoints_at(uint64_t pc);

/** Has the recorder write a snapshot. */
void waypoints_trigger(struct thread *thread);

/** Does what is due at thread.pc, unless that was done before a signal came between. */
void waypoints_reach(struct thread *thread);

/** Pauses or resumes the log of @thread, if another one has stopped or started tracing. */
void waypoints_follow(struct thread *thread);
