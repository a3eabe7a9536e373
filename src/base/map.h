// A hash map from 64-bit keys to numbers or pointers. All zeros is an empty map.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/hash.h"
#include "base/macros.h"

struct map_entry {
	uint64_t key;
	union {
		uint64_t number;
		void *pointer;
	};
};

struct map {
	// Linear probing; a key of 0 is a free place. The entry for key 0 itself follows the table.
	struct map_entry *entries;
	size_t capacity; // a power of two, or 0
	size_t count;
	bool has_zero;
};

static inline uint64_t key_of_pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

/** Returns the entry of @key or NULL. Entries move when another is added or removed. */
static inline struct map_entry *map_find(const struct map *map, uint64_t key)
{
	if (unlikely(!key || !map->capacity))
		return map->has_zero && !key ? &map->entries[map->capacity] : NULL;
	for (size_t at = hash_u64(key);; at++) {
		struct map_entry *entry = &map->entries[at & (map->capacity - 1)];
		if (entry->key == key)
			return entry;
		if (!entry->key)
			return NULL;
	}
}

/** Starts to load the memory that a search for @key will read. */
static inline void map_prefetch(const struct map *map, uint64_t key)
{
	if (map->capacity)
		__builtin_prefetch(&map->entries[hash_u64(key) & (map->capacity - 1)]);
}

static inline void *map_get(const struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	return entry ? entry->pointer : NULL;
}

/** Returns the number of @key, or 0 if it is absent. */
static inline uint64_t map_number(const struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	return entry ? entry->number : 0;
}

/** Adds @key, which must be absent, with a value of 0. Returns NULL if memory ran out. */
struct map_entry *map_add(struct map *map, uint64_t key);

/** Returns the entry of @key, added if need be, or NULL if memory ran out. */
static inline struct map_entry *map_ensure(struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	return entry ? entry : map_add(map, key);
}

static inline bool map_put(struct map *map, uint64_t key, void *pointer)
{
	struct map_entry *entry = map_ensure(map, key);
	if (entry)
		entry->pointer = pointer;
	return entry != NULL;
}

/** Sets the number of @key; false if memory ran out. */
static inline bool map_set(struct map *map, uint64_t key, uint64_t number)
{
	struct map_entry *entry = map_ensure(map, key);
	if (entry)
		entry->number = number;
	return entry != NULL;
}

/**
 * Yields the item of @vector that @key stands for, or NULL without memory. For a new key, it
 * appends the item that is given. The numbers of @map are the items' indexes, plus one.
 */
#define map_item(map, key, vector, ...)                                                 \
	({                                                                              \
		struct map_entry *entry_ = map_ensure(map, key);                        \
		if (entry_ && !entry_->number && vector_push(vector, __VA_ARGS__))      \
			entry_->number = (vector)->count;                               \
		entry_ && entry_->number ? &(vector)->items[entry_->number - 1] : NULL; \
	})

/** Adds @amount to the number of @key; false if memory ran out. */
static inline bool map_count(struct map *map, uint64_t key, uint64_t amount)
{
	struct map_entry *entry = map_ensure(map, key);
	if (entry)
		entry->number += amount;
	return entry != NULL;
}

/** Returns the pointer of @key, which at first is to @size bytes of zeros; NULL without memory. */
void *map_ensure_object(struct map *map, uint64_t key, size_t size);

/** As map_fini(), and frees what each entry points at. */
void map_fini_objects(struct map *map);

void map_remove(struct map *map, uint64_t key);
void map_fini(struct map *map);

/** Returns the entry after @entry, the first one for NULL, or NULL at the end. */
struct map_entry *map_next(const struct map *map, const struct map_entry *entry);

#define map_each(entry, map) \
	for (struct map_entry *entry = map_next(map, NULL); entry; entry = map_next(map, entry))

DEFINE_AUTO_FINI(map, map_fini)
