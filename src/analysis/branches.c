// The table of branches, and of the addresses at their ends.
#include "analysis/branches.h"

/** Returns the entry for @vaddr under @scope, with 0 or else one more than the point's index. */
static struct map_entry *find_point(const struct branches *branches, struct map *map,
				    uint64_t scope, uint64_t vaddr)
{
	for (uint64_t key = hash_mix(hash_mix(0, scope), vaddr);; key++) {
		struct map_entry *entry = map_ensure(map, key);
		if (!entry || !entry->number ||
		    branches->points.items[entry->number - 1].vaddr == vaddr)
			return entry;
	}
}

static bool add_point(struct branches *branches, struct code_point point)
{
	struct map_entry *site =
		map_ensure(&branches->sites_by_place,
			   hash_mix(hash_mix(0, point.function), point.module_vaddr));
	if (site && !site->number)
		site->number = branches->points.count + 1;
	return site && vector_push(&branches->sites, (uint32_t)site->number - 1) &&
	       vector_push(&branches->points, point);
}

uint32_t branches_point(struct branches *branches, struct graph *graph, struct view *view,
			uint64_t vaddr)
{
	struct map_entry *seen = find_point(branches, &branches->points_by_naming,
					    graph_naming(graph, view, vaddr), vaddr);
	if (seen && !seen->number) {
		struct code_point point = graph_locate(graph, view, vaddr);
		struct map_entry *same =
			find_point(branches, &branches->points_in_function, point.function, vaddr);
		if (same && !same->number && add_point(branches, point))
			same->number = branches->points.count;
		seen->number = same ? same->number : 0;
	}
	return seen ? (uint32_t)seen->number - 1 : NO_POINT;
}

bool branches_add(struct branches *branches, const struct branch_run *run)
{
	bool is_taken = !(run->flags & BRANCH_NOT_TAKEN);
	struct map_entry *entry =
		map_ensure(&branches->by_ends, key_of_pair(run->from, 2 * run->to + is_taken));
	if (entry && !entry->number &&
	    vector_push(&branches->all, (struct branch){ run->from, run->to, is_taken }))
		entry->number = branches->all.count;
	if (!entry || !entry->number)
		return false;
	branch_counts_add(&branches->all.items[entry->number - 1].counts, run);
	branches->has_prediction |= run->flags & (BRANCH_PREDICTED | BRANCH_MISPREDICTED);
	return true;
}

void branches_fini(struct branches *branches)
{
	vector_fini(&branches->points);
	vector_fini(&branches->sites);
	map_fini(&branches->sites_by_place);
	vector_fini(&branches->all);
	map_fini(&branches->points_by_naming);
	map_fini(&branches->points_in_function);
	map_fini(&branches->by_ends);
}
