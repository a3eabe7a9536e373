// The runtime's hash table, from addresses to pointers. All zeros is an empty table.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct table {
	struct table_entry {
		uint64_t key;
		void *value; // null in a free entry
	} * entries;
	size_t capacity; // a power of two
	size_t count;
};

void *table_find(const struct table *table, uint64_t key);

/** Adds @key, which must be absent. */
void table_add(struct table *table, uint64_t key, void *value);

void table_clear(struct table *table);
