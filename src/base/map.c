// The hash map's slow operations.
#include "base/map.h"

#include <stdlib.h>

#include "base/pages.h"

static struct map_entry *free_place(const struct map *map, uint64_t key)
{
	size_t at = hash_u64(key) & (map->capacity - 1);
	while (map->entries[at].key)
		at = (at + 1) & (map->capacity - 1);
	return &map->entries[at];
}

static bool grow(struct map *map)
{
	struct map grown = *map;
	grown.capacity = map->capacity ? map->capacity * 2 : 8;
	grown.entries = calloc(grown.capacity + 1, sizeof(*grown.entries));
	if (!grown.entries)
		return false;
	prefer_huge_pages(grown.entries, grown.capacity * sizeof(*grown.entries));
	map_each(entry, map)
		*(entry->key ? free_place(&grown, entry->key) : &grown.entries[grown.capacity]) =
			*entry;
	free(map->entries);
	*map = grown;
	return true;
}

struct map_entry *map_add(struct map *map, uint64_t key)
{
	if (map->count >= map->capacity / 8 * 5 && !grow(map))
		return NULL;
	struct map_entry *entry = key ? free_place(map, key) : &map->entries[map->capacity];
	*entry = (struct map_entry){ .key = key };
	map->has_zero |= !key;
	map->count++;
	return entry;
}

void *map_ensure_object(struct map *map, uint64_t key, size_t size)
{
	void *object = map_get(map, key);
	if (object || ((object = calloc(1, size)) && map_put(map, key, object)))
		return object;
	free(object);
	return NULL;
}

void map_fini_objects(struct map *map)
{
	map_each(entry, map)
		free(entry->pointer);
	map_fini(map);
}

void map_remove(struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	if (!entry)
		return;
	map->count--;
	if (!key) {
		map->has_zero = false;
		return;
	}

	// Entries that probed past the hole move back, so that no search stops early.
	size_t mask = map->capacity - 1;
	size_t hole = (size_t)(entry - map->entries);
	for (size_t at = (hole + 1) & mask; map->entries[at].key; at = (at + 1) & mask) {
		size_t probes = (at - hash_u64(map->entries[at].key)) & mask;
		if (probes >= ((at - hole) & mask)) {
			map->entries[hole] = map->entries[at];
			hole = at;
		}
	}
	map->entries[hole].key = 0;
}

void map_fini(struct map *map)
{
	free(map->entries);
	*map = (struct map){ 0 };
}

struct map_entry *map_next(const struct map *map, const struct map_entry *entry)
{
	size_t at = entry ? (size_t)(entry - map->entries) + 1 : 0;
	for (; at < map->capacity; at++)
		if (map->entries[at].key)
			return &map->entries[at];
	return at == map->capacity && map->has_zero ? &map->entries[at] : NULL;
}
