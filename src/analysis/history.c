// Folding loops, and merging chains.
#include "analysis/history.h"

#include "symbol/lines.h"

struct chain_entry {
	struct branch_run run;
	uint64_t repeats, repeat_cycles;
};

static bool repeats_at(const struct chain_entry *entries, size_t count, size_t first, size_t at,
		       size_t *length)
{
	*length = MIN(at - first, count - at);
	for (size_t i = 0; i < *length; i++)
		if (entries[first + i].run.from != entries[at + i].run.from)
			return false;
	return true;
}

/**
 * Takes out each stretch that repeats the sources since its first one was first seen, as perf does,
 * and notes it on the entry that follows. Returns how many entries are left.
 */
static size_t fold_loops(struct chain_entry *entries, size_t count)
{
	bool is_head[MAX_HISTORY_BRANCHES] = { false };
	for (size_t at = 0, length; at < count; at++) {
		size_t first = 0;
		while (first < at &&
		       !(is_head[first] && entries[first].run.from == entries[at].run.from))
			first++;
		is_head[at] = first == at;
		if (first == at || !repeats_at(entries, count, first, at, &length))
			continue;
		if (at + length < count)
			entries[at + length].repeats++;
		for (size_t i = 0; i < length && at + length < count; i++)
			entries[at + length].repeat_cycles += entries[at + i].run.cycles;
		count -= length;
		memmove(entries + at, entries + at + length, (count - at) * sizeof(*entries));
	}
	return count;
}

/** Returns the child, a new one if need be; NULL if the tree is full, or with @failed. */
static struct history_node *child_of(struct history *history, const struct history_node *parent,
				     uint32_t from, uint32_t to, bool *failed)
{
	uint32_t index = parent ? (uint32_t)(parent - history->nodes.items) : 0;
	for (uint64_t key = hash_mix(hash_mix(0, index), key_of_pair(from, to));; key++) {
		const struct map_entry *entry = map_find(&history->children, key);
		struct history_node *node = entry ? &history->nodes.items[entry->number] : NULL;
		if (node && node->parent == index && node->from == from && node->to == to)
			return node;
		if (node)
			continue;
		history->is_full |= parent && history->nodes.count >= history->max_nodes;
		if (parent && history->is_full)
			return NULL;
		*failed |= !map_count(&history->children, key, history->nodes.count) ||
			   !vector_push(&history->nodes, (struct history_node){ index, from, to });
		return *failed ? NULL : vector_last(&history->nodes);
	}
}

/** Samples in one source line share a root. Returns the site that stands for it, or NO_POINT. */
static uint32_t root_site(struct history *history, const struct branches *branches,
			  struct modules *modules, uint32_t site)
{
	const struct map_entry *known = map_find(&history->roots, site);
	if (known)
		return (uint32_t)known->number;
	const struct code_point *point = &branches->points.items[site];
	struct module *module = modules->functions.items[point->function].module;
	struct lines *lines = module && module->image ? module_lines(modules, module) : NULL;
	struct source_frame frames[MAX_INLINE_DEPTH];
	uint32_t first = site;
	if (lines && lines_frames(lines, point->module_vaddr, frames) && frames->line) {
		uint64_t key = hash_mix(hash_mix(1, (uintptr_t)frames->file),
					key_of_pair(point->function, frames->line));
		if (!map_find(&history->roots, key) && !map_count(&history->roots, key, site))
			return NO_POINT;
		first = (uint32_t)map_find(&history->roots, key)->number;
	}
	return map_count(&history->roots, site, first) ? first : NO_POINT;
}

static struct history_node *weigh(struct history_node *node, const struct history_sample *sample)
{
	if (node) {
		node->samples++;
		node->weight += sample->weight;
	}
	return node;
}

static size_t nth(const struct history *history, size_t index, size_t count)
{
	return history->is_inverted ? count - 1 - index : index;
}

bool history_add(struct history *history, const struct branches *branches, struct modules *modules,
		 const struct history_sample *sample)
{
	const uint32_t *sites = branches->sites.items;
	struct chain_entry entries[MAX_HISTORY_BRANCHES];
	size_t count = MIN(sample->run_count, MAX_HISTORY_BRANCHES);
	for (size_t i = 0; i < count; i++)
		entries[i] = (struct chain_entry){ sample->runs[nth(history, i, count)] };
	count = fold_loops(entries, count);

	uint32_t root = root_site(history, branches, modules, sites[sample->point]);
	if (root == NO_POINT ||
	    (!history->nodes.count && !vector_push(&history->nodes, (struct history_node){ 0 })))
		return false;
	bool failed = false;
	weigh(history->nodes.items, sample);
	struct history_node *node = weigh(child_of(history, NULL, root, NO_POINT, &failed), sample);
	for (const struct chain_entry *entry = entries; node && entry < entries + count; entry++) {
		node = weigh(child_of(history, node, sites[entry->run.from], sites[entry->run.to],
				      &failed),
			     sample);
		if (!node)
			break;
		branch_counts_add(&node->counts, &entry->run);
		node->repeats += entry->repeats;
		node->repeat_cycles += entry->repeat_cycles;
	}
	for (size_t i = 0; node && i < sample->caller_count; i++)
		node = weigh(child_of(history, node,
				      sites[sample->callers[nth(history, i, sample->caller_count)]],
				      NO_POINT, &failed),
			     sample);
	return !failed;
}

void history_fini(struct history *history)
{
	vector_fini(&history->nodes);
	map_fini(&history->children);
	map_fini(&history->roots);
}
