// One bitmap for each part of a file that is mapped, whichever processes map it.
#include "record/software/bounds.h"

#define WORD_BITS 64

static void mark_bound(uint64_t *bits, const struct image *image, uint64_t vaddr,
		       const struct record *map)
{
	const struct segment *segment = image_segment_at_vaddr(image, vaddr);
	uint64_t at = segment ? vaddr - segment->vaddr + segment->file_offset - map->map.file_offset
			      : UINT64_MAX;
	if (at < map->map.size)
		bits[at / WORD_BITS] |= 1ul << at % WORD_BITS;
}

bool bounds_find(struct shared_segment *segment, struct modules *modules, const struct record *map,
		 uint32_t *index)
{
	*index = 0;
	if (map->text[0] != '/' || strcmp(map->text, ANONYMOUS_PATH) == 0)
		return true;
	struct module *module = modules_get_file(modules, map->text, &map->map.identity);
	if (!module || !module_load_symbols(modules, module))
		return false;
	uint64_t key =
		hash_mix(hash_mix(hash_mix(0, module->id), map->map.file_offset), map->map.size);
	struct map_entry *known = map_ensure(&segment->bounds_by_mapping, key);
	if (!known)
		return false;

	uint64_t words = ALIGN_UP(map->map.size, PAGE_BYTES) / WORD_BITS;
	if (!known->number && module->symbols.ranges.count &&
	    segment->bounds_words + words < SHMEM_BOUNDS_BYTES / sizeof(uint64_t)) {
		known->number = segment->bounds_words + 1;
		segment->bounds_words += (uint32_t)words;
		uint64_t *bits =
			shmem_bounds(segment->shmem, segment->slot_count, (uint32_t)known->number);
		vector_each(range, &module->symbols.ranges) {
			mark_bound(bits, module->image, range->start, map);
			mark_bound(bits, module->image, range->end, map);
		}
	}
	*index = (uint32_t)known->number;
	return true;
}
