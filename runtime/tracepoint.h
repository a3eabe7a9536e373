// The sites of <ptsight/tracepoint.h>. They stay NOPs here, so every decoder reads them right, and
// the runtime does what their patches would.
#pragma once

#include "cache.h"

#define TRACEPOINT_MARK_BYTES 8

/**
 * Tells whether the instruction of TRACEPOINT_MARK_BYTES at @pc is a site, and stores the @kind and
 * @detail of its exit. The recorder gets its definition.
 */
bool tracepoint_find(uint64_t pc, const uint8_t *bytes, enum exit_kind *kind, uint32_t *detail);

/** Runs the site at thread.pc, whose exit is @stub. */
void tracepoint_run(struct thread *thread, const struct exit_stub *stub);
