// Finding blocks, and connecting them for fast walks.
#include "flow/graph.h"

#include <sched.h>

#include "flow/build.h"
#include "flow/changing.h"
#include "flow/listener.h"

#define MAX_SILENT_CHAIN 64

struct graph *graph_new(struct modules *modules, bool single_instructions)
{
	struct graph *graph = calloc(1, sizeof(*graph));
	if (!graph)
		return NULL;
	graph->modules = modules;
	graph->single_instructions = single_instructions;
	graph_use_lane(graph, 0);
	if (!graph->failed && build_missing_block(graph))
		return graph;
	graph_free(graph);
	return NULL;
}

void graph_free(struct graph *graph)
{
	arena_fini(&graph->blocks);
	arena_fini(&graph->saved_code);
	vector_fini(&graph->details);
	vector_fini(&graph->links);
	map_fini(&graph->by_start);
	map_each(entry, &graph->changing)
		if (entry->pointer)
			changing_free(entry->pointer);
	map_fini(&graph->changing);
	vector_each(lane, &graph->lanes)
		targets_free(*lane);
	vector_fini(&graph->lanes);
	map_fini(&graph->watched);
	map_fini(&graph->mismatches);
	map_fini(&graph->link_indexes);
	free(graph);
}

void graph_use_lane(struct graph *graph, unsigned lane)
{
	while (graph->lanes.count <= lane) {
		struct targets *targets = calloc(1, sizeof(*targets));
		if (!targets || !vector_push(&graph->lanes, targets)) {
			free(targets);
			graph->failed = true;
			return;
		}
	}
	graph->targets = graph->lanes.items[lane];
}

void graph_await_walks(const struct graph *graph)
{
	while (graph->walks)
		sched_yield(); // a walk ends with its window
}

bool graph_enter_view(struct graph *graph, struct view *view, uint64_t time_ns)
{
	uint64_t layout = space_layout(view->space, time_ns);
	targets_enter_layout(graph->targets, layout);
	view->time_ns = time_ns;
	changing_enter_view(graph, view);
	if (layout == view->layout)
		return false;
	view->layout = layout;
	memset(view->recent, 0, sizeof(view->recent));
	return true;
}

static const struct mapping *find_mapping(const struct graph *graph, struct view *view,
					  uint64_t vaddr)
{
	for (size_t i = 0; i < ARRAY_SIZE(view->recent); i++)
		if (vaddr >= view->recent[i].start && vaddr < view->recent[i].end)
			return &view->recent[i];
	struct mapping found;
	if (!space_find(view->space, vaddr, view->time_ns, graph->times_are_rough, &found))
		return NULL;
	view->recent[1] = view->recent[0];
	view->recent[0] = found;
	return &view->recent[0];
}

static uint64_t start_key(enum x86_mode mode, const struct mapping *mapping, uint64_t offset)
{
	return block_key(mapping->module->id, offset) ^ (uint64_t)mode << 62;
}

static struct block *find_in_file(struct graph *graph, enum x86_mode mode,
				  const struct mapping *mapping, uint64_t vaddr)
{
	uint64_t key = start_key(mode, mapping, vaddr - mapping->bias);
	struct block *block = map_get(&graph->by_start, key);
	if (block)
		return block;
	block = build_file_block(graph, mode, mapping, vaddr);
	if (!block)
		return NULL;
	// One of its successors is sought next, and a large table is in no cache.
	const struct block_detail *detail = block_detail(graph, block);
	map_prefetch(&graph->by_start, start_key(mode, mapping, detail->end));
	map_prefetch(
		&graph->by_start,
		start_key(mode, mapping, detail->end + (uint64_t)(int64_t)detail->displacement));
	return map_put(&graph->by_start, key, block) ? block : NULL;
}

static bool read_byte(const struct graph *graph, struct view *view, uint64_t vaddr, uint8_t *byte)
{
	const struct mapping *mapping = find_mapping(graph, view, vaddr);
	if (!mapping)
		return false;
	mapping->module->needed = true;
	const struct image *image = mapping->module->image;
	uint64_t at = mapping->changing ? vaddr % CODE_LINE_BYTES : vaddr - mapping->bias;
	const uint8_t *bytes = mapping->changing
				       ? space_line(view->space, vaddr - at, view->time_ns)
			       : image && at < image->size ? image->bytes
							   : NULL;
	if (bytes)
		*byte = bytes[at];
	return bytes != NULL;
}

/** Returns the place of an instruction that lies across the end of @mapping, or else @empty. */
static COLD struct place find_split(struct graph *graph, struct view *view, struct mapping mapping,
				    uint64_t vaddr, struct place empty)
{
	uint8_t bytes[X86_MAX_LENGTH];
	struct x86_insn insn;
	// A byte at a time, so that only a file that holds a part of it becomes needed.
	for (size_t size = 1; size <= sizeof(bytes); size++) {
		if (!read_byte(graph, view, vaddr + size - 1, &bytes[size - 1]))
			break;
		enum x86_status status = x86_decode_in(view->mode, bytes, size, &insn);
		if (status == X86_DECODED)
			return (struct place){ changing_find_split(graph, view, &mapping, vaddr,
								   bytes, size),
					       changing_bias(vaddr) };
		if (status != X86_TRUNCATED)
			break;
	}
	return empty;
}

struct place graph_find(struct graph *graph, struct view *view, uint64_t vaddr)
{
	struct place missing = { graph->details.items[0].block, vaddr };
	const struct mapping *mapping = find_mapping(graph, view, vaddr);
	if (!mapping)
		return missing;
	mapping->module->needed = true;
	const struct image *image = mapping->module->image;

	struct place place = missing;
	if (mapping->changing)
		changing_enter_view(graph, view); // a decoder may have put that off
	if (mapping->changing)
		place = (struct place){ changing_current(view, vaddr)
						?: changing_find(graph, view, mapping, vaddr),
					changing_bias(vaddr) };
	else if (image && vaddr - mapping->bias < image->size)
		place = (struct place){ find_in_file(graph, view->mode, mapping, vaddr),
					mapping->bias };
	if (unlikely(mapping->end - vaddr < X86_MAX_LENGTH) && place.block &&
	    !place.block->instructions)
		place = find_split(graph, view, *mapping, vaddr, place);
	graph->failed |= !place.block;
	return place.block ? place : missing;
}

struct code_point graph_locate(struct graph *graph, struct view *view, uint64_t vaddr)
{
	struct code_point point = { vaddr, vaddr, FUNCTION_UNKNOWN };
	const struct mapping *mapping = find_mapping(graph, view, vaddr);
	struct extent extent;
	if (!mapping)
		return point;
	mapping->module->needed = true;
	if (locate_function(graph, view, mapping, vaddr, &point.module_vaddr, &extent))
		point.function = extent.function;
	else
		graph->failed = true;
	return point;
}

uint64_t graph_jit_naming(struct graph *graph, struct view *view, uint64_t vaddr)
{
	const struct mapping *mapping = find_mapping(graph, view, vaddr);
	if (!mapping || !mapping->module->jit_pid)
		return view->layout;
	return hash_mix(hash_mix(0, view->layout), graph_locate(graph, view, vaddr).function);
}

/** Tells whether @to is sure to be found there again, or else to have its links undone. */
static bool may_link_to(const struct view *view, const struct graph *graph, struct place to)
{
	return !(to.block->flags & BLOCK_SWITCH) &&
	       (!(to.block->flags & BLOCK_CHANGING) ||
		changing_current(view, to.bias + block_detail(graph, to.block)->start) == to.block);
}

/** Tells whether the one block will find the other at the same distance, wherever it is mapped. */
static bool is_near(const struct graph *graph, struct place from, struct place to)
{
	unsigned flags = to.block->flags;
	return block_shortcut(from.block) != SHORTCUT_NONE && to.bias == from.bias &&
	       to.block->instructions && !((flags ^ from.block->flags) & BLOCK_CHANGING) &&
	       (flags & BLOCK_CHANGING ||
		block_detail(graph, from.block)->module == block_detail(graph, to.block)->module);
}

static uint32_t find_link(struct graph *graph, struct place from, struct place to, uint64_t vaddr)
{
	uint64_t key = key_of_pair(from.block->index, to.block->index);
	const struct map_entry *entry = map_find(&graph->link_indexes, key);
	if (entry)
		return (uint32_t)entry->number;
	uint32_t index = (uint32_t)graph->links.count,
		 *newest = &graph->details.items[from.block->index].links;
	struct link link = { from.block->index, to.block->index, *newest,
			     is_near(graph, from, to) &&
				     !(to.block->flags & (BLOCK_CHANGING | BLOCK_SWITCH)),
			     .page_offset = vaddr % PAGE_BYTES };
	graph->failed |=
		!vector_push(&graph->links, link) || !map_count(&graph->link_indexes, key, index);
	*newest = (uint32_t)graph->links.count;
	return index;
}

struct place graph_find_target(struct graph *graph, struct view *view, struct place from,
			       uint64_t vaddr, uint32_t *link)
{
	const struct cached_target *cached = targets_find(graph->targets, from.block->index, vaddr);
	if (cached) {
		*link = cached->link;
		return cached->place;
	}
	struct place place = graph_find(graph, view, vaddr);
	*link = find_link(graph, from, place, vaddr);
	if (graph->failed || !may_link_to(view, graph, place))
		return place;
	if (place.block->flags & BLOCK_CHANGING && !graph->links.items[*link].is_noted)
		graph->failed |= !changing_note_link(graph, view, place, from.block, *link);
	graph->links.items[*link].is_noted = true;
	graph->failed |= !targets_add(
		graph->targets, (struct cached_target){ vaddr, place, from.block->index, *link });
	return place;
}

static bool needs_no_trace(const struct block *block)
{
	enum shortcut shortcut = block_shortcut(block);
	return shortcut == SHORTCUT_CALL || shortcut == SHORTCUT_GOTO ||
	       shortcut == SHORTCUT_TAIL_JUMP;
}

/** A fast walk has no bound but the trace, so it must never find a cycle that uses none. */
static bool may_close_silent_cycle(const struct block *from, const struct block *to)
{
	for (int steps = 0; to && needs_no_trace(to); to = to->next[1])
		if (to == from || ++steps == MAX_SILENT_CHAIN)
			return true;
	return false;
}

void graph_connect(struct graph *graph, struct view *view, struct place from, unsigned way,
		   struct place to)
{
	struct block *block = from.block;
	uint32_t *callee = &graph->details.items[block->index].callee;
	bool leaves = to.block->function != block->function,
	     is_silent = way == 1 && needs_no_trace(block);
	bool is_far =
		is_silent && leaves && leads_to_file(block, to.block) && to.block->instructions;
	if (!(is_far || is_near(graph, from, to)) || !may_link_to(view, graph, to))
		return;
	// A block that is linked anew may already have counted calls to another function.
	if (is_silent ? may_close_silent_cycle(block, to.block) ||
				(*callee && *callee != to.block->function)
		      : leaves)
		return;

	graph_await_walks(graph);
	if (is_silent)
		*callee = to.block->function;
	if (is_silent && block_shortcut(block) == SHORTCUT_GOTO && leaves)
		block->shortcut += SHORTCUT_TAIL_JUMP - SHORTCUT_GOTO;
	block->next[way] = to.block;
	if (block->flags & BLOCK_CHANGING)
		graph->failed |= !changing_note_link(graph, view, to, block, NO_LINK);
}

struct x86_insn block_advance(struct block_cursor *cursor)
{
	size_t size;
	const uint8_t *bytes = block_cursor_bytes(cursor, &size);
	struct x86_insn insn;
	x86_decode_in(cursor->detail->mode, bytes, size, &insn);
	cursor->offset = insn.class == X86_JUMP ? x86_target(&insn, cursor->offset)
						: cursor->offset + insn.length;
	return insn;
}

int place_count_before(const struct graph *graph, struct place place, uint64_t vaddr)
{
	struct block_cursor cursor = block_first(graph, place.block);
	for (int count = 0;; count++) {
		if (place.bias + cursor.offset == vaddr)
			return count;
		if (count + 1 >= place.block->instructions)
			return -1;
		block_advance(&cursor);
	}
}
