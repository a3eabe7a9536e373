// Public structs, which a caller may have compiled at another size than ours.
//
// Where one has grown, its least size must stay that of its first release.
#pragma once

#include <stddef.h>

#include "base/error.h"

/** Fails unless a caller's @given_size will do for the struct called @name, of at least @size
 * bytes. */
int sized_check(size_t given_size, size_t size, const char *name, struct ptsight_error *error);

/** Copies options that begin with their size, or for NULL zeros. Unknown ones must not be set. */
int sized_take(void *options, size_t size, const void *given, const char *name,
	       struct ptsight_error *error);

/** Stores what fits of @item as the one at @index of a caller's array, and zeros what is left. */
void sized_put(void *items, size_t given_size, size_t index, const void *item, size_t size);
