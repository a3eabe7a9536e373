// Copying structs between our size and a caller's.
#include "base/sized.h"

#include <string.h>

#include "base/bytes.h"

#define MAX_STRUCT_BYTES (1ul << 16) // more is surely a size that was never set

int sized_check(size_t given_size, size_t size, const char *name, struct ptsight_error *error)
{
	if (given_size >= size && given_size <= MAX_STRUCT_BYTES)
		return 0;
	return fail(error, EINVAL, "%zu is not the size of a struct %s; set it with sizeof",
		    given_size, name);
}

int sized_take(void *options, size_t size, const void *given, const char *name,
	       struct ptsight_error *error)
{
	memset(options, 0, size);
	if (!given)
		return 0;
	size_t given_size = load_u32(given);
	TRY(sized_check(given_size, size, name, error));
	for (size_t at = size; at < given_size; at++)
		if (((const uint8_t *)given)[at])
			return fail(error, ENOTSUP,
				    "struct %s has an option that libptsight %s does not know; "
				    "leave it 0, or use a newer library",
				    name, ptsight_version());
	memcpy(options, given, size);
	return 0;
}

void sized_put(void *items, size_t given_size, size_t index, const void *item, size_t size)
{
	size = size < given_size ? size : given_size;
	memset(mempcpy((char *)items + index * given_size, item, size), 0, given_size - size);
}
