// How an indirect branch finds its translation: a table of chains of *checked entries*, each of
// which compares the target with its own address. All callers hold the lock.
//
// The table goes by the target's low 16 bits. Generated code may all be aligned alike, so a chain
// that gets *crowded* is given up for a *fork* into a second table, which goes by higher bits.
//
// The tables may lie anywhere, as code finds them by thread.lookup_bases: each is an address over
// 8, whose low 16 bits are free for an index.
#pragma once

#include "translation.h"

void lookup_init(void);
void lookup_clear(void);
void lookup_tell(struct thread *thread);

/** Emits the jump to the chain for the address in RAX. It changes RCX. */
void lookup_emit_jump(struct translation *t);

/** Returns the head of the chain that @pc belongs in. */
const void **lookup_chain(uint64_t pc);
bool lookup_has(uint64_t pc);
void lookup_add(uint64_t pc, uint8_t *checked_entry);

/** Takes note that generated code at t->pc is to be added, and emits a fork if that is due. */
void lookup_make_room(struct translation *t);
