// Address spaces as histories of mappings and lines.
#include "flow/space.h"

#include "symbol/data_symbol.h"

struct version {
	uint64_t time_ns;
	const uint8_t *bytes;
};

struct history {
	VECTOR(struct version) versions; // by time
};

void space_init(struct space *space, uint64_t *stamps, const struct space *parent,
		uint64_t fork_time_ns)
{
	*space = (struct space){ .parent = parent, .fork_time_ns = fork_time_ns, .stamps = stamps };
	space->first_layout = space->code_stamp = ++*stamps;
}

void space_fini(struct space *space)
{
	map_each(entry, &space->lines)
		vector_fini(&((struct history *)entry->pointer)->versions);
	map_fini(&space->lines);
	arena_fini(&space->line_bytes);
	mappings_fini(&space->mappings);
	changes_fini(&space->changes);
}

static void note_change(struct space *space, uint64_t time_ns)
{
	space->code_time_ns = MAX(space->code_time_ns, time_ns);
	space->code_stamp = ++*space->stamps;
}

bool space_map(struct space *space, struct mapping mapping)
{
	// Threads report their mappings separately, so an earlier one can come late.
	size_t at = vector_upper_bound(&space->mappings.all, time_ns, mapping.time_ns);
	if (!mappings_insert(&space->mappings, at, mapping) ||
	    !changes_add(&space->changes,
			 (struct range_change){ mapping.time_ns, mapping.start, mapping.end }))
		return false;
	for (; at < space->mappings.all.count; at++)
		space->mappings.all.items[at].layout = ++*space->stamps;
	note_change(space, mapping.time_ns);
	return true;
}

bool space_add_line(struct space *space, uint64_t vaddr, uint64_t time_ns, const uint8_t *bytes)
{
	bool replaces = space_line(space, vaddr, time_ns) != NULL;
	struct history *history = map_get(&space->lines, vaddr);
	if (!history) {
		history = arena_alloc(&space->line_bytes, sizeof(*history));
		if (!history || !map_put(&space->lines, vaddr, history))
			return false;
	}
	struct version version = { time_ns,
				   arena_copy(&space->line_bytes, bytes, CODE_LINE_BYTES) };
	size_t at = vector_upper_bound(&history->versions, time_ns, time_ns);
	note_change(space, time_ns);
	// The first version has been no change so far, and becomes one if this has come late.
	struct range_change change = { time_ns, vaddr, vaddr + CODE_LINE_BYTES }, next = change;
	bool is_before_first = !at && history->versions.count;
	next.time_ns = is_before_first ? history->versions.items[0].time_ns : 0;
	return (!replaces || changes_add(&space->changes, change)) &&
	       (!is_before_first || changes_add(&space->changes, next)) && version.bytes &&
	       vector_insert(&history->versions, at, version);
}

/** Without a mapping, @found is left as the hole around @vaddr. */
static bool find_present(const struct space *space, uint64_t vaddr, uint64_t time_ns,
			 struct mapping *found)
{
	*found = (struct mapping){ 0, UINT64_MAX };
	for (; space; time_ns = MIN(time_ns, space->fork_time_ns), space = space->parent)
		if (mappings_find(&space->mappings,
				  vector_upper_bound(&space->mappings.all, time_ns, time_ns), vaddr,
				  found))
			return true;
	return false;
}

bool space_find(const struct space *space, uint64_t vaddr, uint64_t time_ns, bool or_next,
		struct mapping *found)
{
	if (find_present(space, vaddr, time_ns, found))
		return true;
	if (!or_next)
		return false;
	vector_each(next, &space->mappings.all) {
		if (!next->module || vaddr < next->start || vaddr >= next->end)
			continue;
		struct mapping hole = *found;
		*found = *next;
		found->start = MAX(next->start, hole.start);
		found->end = MIN(next->end, hole.end);
		return true;
	}
	return false;
}

struct module *space_find_data(const struct space *space, uint64_t vaddr, uint64_t time_ns,
			       uint64_t *module_vaddr)
{
	for (; space; time_ns = MIN(time_ns, space->fork_time_ns), space = space->parent) {
		for (size_t i = vector_upper_bound(&space->mappings.all, time_ns, time_ns); i--;) {
			const struct mapping *code = &space->mappings.all.items[i];
			const struct image *image = code->module ? code->module->image : NULL;
			const struct segment *segment = image ? image_first_code(image) : NULL;
			if (!segment)
				continue;
			*module_vaddr = vaddr - code->bias - segment->file_offset + segment->vaddr;
			if (module_holds(code->module, *module_vaddr))
				return code->module;
		}
	}
	return NULL;
}

const uint8_t *space_line(const struct space *space, uint64_t vaddr, uint64_t time_ns)
{
	const uint8_t *first = NULL;
	for (const struct space *at = space; at;
	     time_ns = MIN(time_ns, at->fork_time_ns), at = at->parent) {
		const struct history *history = map_get(&at->lines, vaddr);
		if (!history || !history->versions.count)
			continue;
		size_t after = vector_upper_bound(&history->versions, time_ns, time_ns);
		if (after)
			return history->versions.items[after - 1].bytes;
		first = at == space ? history->versions.items[0].bytes : first;
	}
	return first;
}

uint64_t space_layout(const struct space *space, uint64_t time_ns)
{
	size_t after = vector_upper_bound(&space->mappings.all, time_ns, time_ns);
	return after ? space->mappings.all.items[after - 1].layout : space->first_layout;
}

uint64_t space_code_stamp(const struct space *space, const struct modules *modules,
			  uint64_t time_ns)
{
	const struct jit_table *names = jit_table_of(modules, space->pid);
	uint64_t stamp = time_ns >= space->code_time_ns ? space->code_stamp : ++*space->stamps;
	return names ? hash_mix(hash_mix(0, stamp), jit_epoch(names, time_ns)) : stamp;
}

const struct jit_name *space_find_name(const struct space *space, const struct modules *modules,
				       uint64_t time_ns, struct jit_query *query)
{
	for (int pass = 0; pass < 2; pass++) {
		uint64_t until_ns = time_ns;
		for (const struct space *at = space; at;
		     until_ns = MIN(until_ns, at->fork_time_ns), at = at->parent) {
			const struct jit_table *names = jit_table_of(modules, at->pid);
			const struct jit_name *name =
				!names ? NULL
				: pass ? jit_find_next(names, query, until_ns)
				       : jit_find_latest(names, query, at->start_ns, until_ns);
			if (name)
				return name;
		}
	}
	return NULL;
}
