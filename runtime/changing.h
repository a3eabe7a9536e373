// Code that may change: whatever is anonymous, shared, or has ever been writable.
//
// It is translated in small units, each of which first compares the program's bytes with those that
// it was made from. That needs no write protection, so it holds for code that is doubly mapped, or
// written by the kernel or by another process. Branches lead to a unit's door, a jump that stays
// while the unit behind it is replaced. Code that runs often may do without the checks: see
// seals.h. All callers hold the lock.
#pragma once

#include "translation.h"

/** The code that one unit would be made of. */
struct unit_bytes {
	uint8_t lines[2 * CODE_LINE_BYTES]; // the one in which it starts, and perhaps the next
	size_t size;
	unsigned instructions;
	struct line *line;
};

/** Reads today's code at @pc, and sees that the decoder has it; false if it cannot be read. */
bool changing_read(uint64_t pc, struct unit_bytes *unit);

/** Emits the door of t->pc, shut. */
void changing_emit_door(struct translation *t);

/** Puts a unit for today's bytes behind the door that leads to @stub; false if none can be read. */
bool changing_refresh(const struct exit_stub *stub);

/** Sees that the decoder has all bytes of some lines. */
void changing_publish(uint64_t start, uint64_t end);

/** Shuts the doors of the units in a range. */
void changing_drop(uint64_t start, uint64_t end);

/** Forgets all units, as the cache is emptied. */
void changing_forget_units(void);
