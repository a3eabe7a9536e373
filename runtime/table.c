// A hash table with linear probing.
#include "table.h"

#include "system.h"

#define FIRST_CAPACITY 2048

static struct table_entry *place_of(const struct table *table, uint64_t key)
{
	// Neighbouring addresses are looked up together, so they get neighbouring entries.
	size_t at = ((key >> 6) * 0x9e3779b97f4a7c15u >> 32) + (key >> 3 & 7);
	for (;; at++) {
		struct table_entry *entry = &table->entries[at & (table->capacity - 1)];
		if (!entry->value || entry->key == key)
			return entry;
	}
}

void *table_find(const struct table *table, uint64_t key)
{
	return table->count ? place_of(table, key)->value : NULL;
}

static void grow(struct table *table)
{
	struct table grown = { .capacity = MAX(table->capacity * 4, FIRST_CAPACITY),
			       .count = table->count };
	size_t bytes = grown.capacity * sizeof(*grown.entries);
	grown.entries = system_allocate(bytes);
	if (bytes >= HUGE_PAGE_BYTES)
		sys(madvise, grown.entries, bytes, MADV_HUGEPAGE);
	for (size_t i = 0; i < table->capacity; i++)
		if (table->entries[i].value)
			*place_of(&grown, table->entries[i].key) = table->entries[i];
	table_clear(table);
	*table = grown;
}

void table_add(struct table *table, uint64_t key, void *value)
{
	if (table->count >= table->capacity / 2)
		grow(table);
	*place_of(table, key) = (struct table_entry){ key, value };
	table->count++;
}

void table_clear(struct table *table)
{
	if (table->entries)
		system_unmap(table->entries, table->capacity * sizeof(*table->entries));
	*table = (struct table){ 0 };
}
