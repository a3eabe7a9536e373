// All that a decoder's future depends on, between two feeds, apart from its thread and its code.
// It has no pointers and no running totals, so two decoders that have come to the same place of a
// stream from different starts usually have the same one.
#pragma once

#include "base/cursor.h"
#include "base/words.h"
#include "flow/decoder.h"

/** The decoder must not be paused, nor take notes. */
void bookmark_take(const struct decoder *decoder, struct words *words);

/** Puts @decoder where the bookmark is. If that is damaged it returns false, and the decoder is
 * void. */
bool bookmark_resume(struct decoder *decoder, struct cursor *cursor);
