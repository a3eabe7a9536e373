// Numbering the addresses at the ends of branches.
#include "result/branches.h"

/** Returns the entry for @vaddr under @scope, with 0 or else one more than the point's index. */
static struct map_entry *find_entry(const struct points *points, struct map *map, uint64_t scope,
				    uint64_t vaddr)
{
	for (uint64_t key = hash_mix(hash_mix(0, scope), vaddr);; key++) {
		struct map_entry *entry = map_ensure(map, key);
		if (!entry || !entry->number || points->all.items[entry->number - 1].vaddr == vaddr)
			return entry;
	}
}

static bool add_point(struct points *points, struct code_point point)
{
	struct map_entry *site = map_ensure(
		&points->sites_by_place, hash_mix(hash_mix(0, point.function), point.module_vaddr));
	if (site && !site->number)
		site->number = points->all.count + 1;
	return site && vector_push(&points->sites, (uint32_t)site->number - 1) &&
	       vector_push(&points->all, point);
}

uint32_t points_find(struct points *points, struct code_point point)
{
	struct map_entry *same =
		find_entry(points, &points->in_function, point.function, point.vaddr);
	if (same && !same->number && add_point(points, point))
		same->number = points->all.count;
	return same ? (uint32_t)same->number - 1 : NO_POINT;
}

uint32_t points_locate(struct points *points, struct graph *graph, struct view *view,
		       uint64_t vaddr)
{
	struct map_entry *seen =
		find_entry(points, &points->by_naming, graph_naming(graph, view, vaddr), vaddr);
	if (seen && !seen->number)
		seen->number =
			(uint32_t)(points_find(points, graph_locate(graph, view, vaddr)) + 1);
	return seen ? (uint32_t)seen->number - 1 : NO_POINT;
}

void points_fini(struct points *points)
{
	vector_fini(&points->all);
	vector_fini(&points->sites);
	map_fini(&points->by_naming);
	map_fini(&points->in_function);
	map_fini(&points->sites_by_place);
}
