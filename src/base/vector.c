// Growth of vectors.
#include "base/vector.h"

#include "base/bytes.h"
#include "base/pages.h"

bool vector_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size)
{
	size_t grown = MAX(MAX(needed, *capacity + *capacity / 2), 4);
	void *items;
	memcpy(&items, items_pointer, sizeof(items));
	items = reallocarray(items, grown, item_size);
	if (!items)
		return false;
	prefer_huge_pages(items, grown * item_size);
	memcpy(items_pointer, &items, sizeof(items));
	*capacity = grown;
	return true;
}

int compare_numbers_at(const void *one, const void *other, void *offset)
{
	return COMPARE(load_u64((const char *)one + (size_t)offset),
		       load_u64((const char *)other + (size_t)offset));
}
