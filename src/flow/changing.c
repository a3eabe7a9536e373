// Finding the blocks of changing code, and retiring them.
#include "flow/changing.h"

#include "flow/build.h"
#include "flow/listener.h"
#include "perfdata/record.h"

/** A way to a current block. */
struct arrival {
	struct block *from;
	uint32_t link; // or NO_LINK
};

/** Beside changing code, these are the blocks of files that it calls or jumps to directly. */
struct current_block {
	struct block *block;
	uint64_t vaddr;
	struct current_block *next; // that starts in the same line
	VECTOR(struct arrival) arrivals;
};

struct changing_code {
	struct change_cursor code, names;
	size_t inherited_names;
	struct map by_vaddr;   // the current blocks
	struct map by_line;    // the first of those in each
	struct map by_content; // all blocks
};

static size_t count_inherited_names(const struct graph *graph, const struct space *space)
{
	size_t count = 0;
	while (graph->modules->jit_tables.count && (space = space->parent))
		count += jit_changes(jit_table_of(graph->modules, space->pid))->by_arrival.count;
	return count;
}

static const struct changes *names_of(const struct graph *graph, const struct view *view)
{
	return jit_changes(jit_table_of(graph->modules, view->space->pid));
}

static struct changing_code *ensure_code(struct graph *graph, struct view *view)
{
	if (view->changing)
		return view->changing;
	view->changing = map_ensure_object(&graph->changing, (uintptr_t)view->space,
					   sizeof(*view->changing));
	if (view->changing && !view->changing->by_content.count && !view->changing->by_line.count)
		*view->changing = (struct changing_code){
			{ view->time_ns, view->space->changes.by_arrival.count },
			{ view->time_ns, names_of(graph, view)->by_arrival.count },
			count_inherited_names(graph, view->space)
		};
	return view->changing;
}

/** Copies the line of @vaddr and the next. Returns how many bytes from @vaddr on it has. */
static size_t read_lines(const struct view *view, uint64_t vaddr,
			 uint8_t lines[2 * CODE_LINE_BYTES])
{
	size_t size = 0, offset = vaddr % CODE_LINE_BYTES;
	for (const uint8_t *line;
	     size <= CODE_LINE_BYTES &&
	     (line = space_line(view->space, vaddr - offset + size, view->time_ns));
	     size += CODE_LINE_BYTES)
		memcpy(lines + size, line, CODE_LINE_BYTES);
	return size - MIN(size, offset);
}

struct block *changing_current(const struct view *view, uint64_t vaddr)
{
	const struct current_block *current =
		view->changing ? map_get(&view->changing->by_vaddr, vaddr) : NULL;
	return current ? current->block : NULL;
}

static bool make_current(struct changing_code *code, struct block *block, uint64_t vaddr)
{
	struct map_entry *line = map_ensure(&code->by_line, ALIGN_DOWN(vaddr, CODE_LINE_BYTES));
	struct current_block *current = line ? malloc(sizeof(*current)) : NULL;
	if (!current)
		return false;
	*current = (struct current_block){ block, vaddr, line->pointer };
	line->pointer = current;
	return map_put(&code->by_vaddr, vaddr, current);
}

struct block *changing_find(struct graph *graph, struct view *view, const struct mapping *mapping,
			    uint64_t vaddr)
{
	uint8_t lines[2 * CODE_LINE_BYTES];
	struct changing_code *code = ensure_code(graph, view);
	struct code_bytes bytes = { vaddr, lines + vaddr % CODE_LINE_BYTES,
				    read_lines(view, vaddr, lines) };
	// Code that is not reported yet has a function all the same, and a call to it counts.
	struct block *block =
		code ? build_changing_block(graph, view, mapping, bytes, &code->by_content) : NULL;
	return !block || !block->instructions || make_current(code, block, vaddr) ? block : NULL;
}

struct block *changing_find_split(struct graph *graph, struct view *view,
				  const struct mapping *mapping, uint64_t vaddr,
				  const uint8_t *bytes, size_t length)
{
	struct changing_code *code = ensure_code(graph, view);
	return code ? build_changing_block(graph, view, mapping,
					   (struct code_bytes){ vaddr, bytes, length, true },
					   &code->by_content)
		    : NULL;
}

bool changing_note_link(struct graph *graph, struct view *view, struct place to, struct block *from,
			uint32_t link)
{
	uint64_t vaddr = to.bias + block_detail(graph, to.block)->start;
	struct changing_code *code = ensure_code(graph, view);
	if (!code || (!changing_current(view, vaddr) && !make_current(code, to.block, vaddr)))
		return false;
	struct current_block *current = map_get(&code->by_vaddr, vaddr);
	return vector_push(&current->arrivals, (struct arrival){ from, link });
}

static void undo_arrival(struct graph *graph, const struct current_block *current,
			 struct arrival arrival)
{
	if (arrival.link != NO_LINK)
		graph->links.items[arrival.link].is_noted = false;
	for (size_t way = 0; way < ARRAY_SIZE(arrival.from->next); way++)
		if (arrival.from->next[way] == current->block)
			arrival.from->next[way] = NULL;
	vector_each(lane, &graph->lanes) {
		if (arrival.link != NO_LINK)
			targets_remove(*lane, arrival.from->index, current->vaddr, arrival.link);
		else if ((*lane)->has_code)
			graph->failed |= !vector_push(&(*lane)->unlinked, arrival.from);
	}
}

static void free_current(struct current_block *current)
{
	vector_fini(&current->arrivals);
	free(current);
}

/** A view that is being entered. */
struct move_in_time {
	struct graph *graph;
	struct view *view;
};

static bool still_fits(const struct move_in_time *move, const struct current_block *current)
{
	uint8_t lines[2 * CODE_LINE_BYTES];
	const struct block_detail *detail = block_detail(move->graph, current->block);
	struct mapping mapping;
	if (!space_find(move->view->space, current->vaddr, move->view->time_ns,
			move->graph->times_are_rough, &mapping) ||
	    mapping.changing != !!(current->block->flags & BLOCK_CHANGING))
		return false;
	if (!mapping.changing)
		return mapping.module->id == detail->module &&
		       current->vaddr - mapping.bias == detail->start;
	return read_lines(move->view, current->vaddr, lines) >= detail->size &&
	       memcmp(lines + current->vaddr % CODE_LINE_BYTES, detail->bytes, detail->size) == 0 &&
	       block_is_in_place(move->graph, move->view, &mapping, current->block, current->vaddr);
}

static void check_line(const struct move_in_time *move, struct map_entry *line)
{
	struct changing_code *code = move->view->changing;
	struct current_block *current = line ? TAKE(line->pointer) : NULL;
	for (struct current_block *next; current; current = next) {
		next = current->next;
		if (still_fits(move, current)) {
			current->next = line->pointer;
			line->pointer = current;
			continue;
		}
		graph_await_walks(move->graph);
		vector_each(arrival, &current->arrivals)
			undo_arrival(move->graph, current, *arrival);
		map_remove(&code->by_vaddr, current->vaddr);
		free_current(current);
	}
}

static void check_change(void *context, const struct range_change *change)
{
	const struct move_in_time *move = context;
	const struct map *lines = &move->view->changing->by_line;
	// A block may have begun in the line before.
	uint64_t first = ALIGN_DOWN(change->start, CODE_LINE_BYTES);
	first -= MIN(first, CODE_LINE_BYTES);
	uint64_t count = change->end > first ? (change->end - first - 1) / CODE_LINE_BYTES + 1 : 0;
	if (count <= lines->capacity) {
		for (uint64_t i = 0; i < count; i++)
			check_line(move, map_find(lines, first + i * CODE_LINE_BYTES));
		return;
	}
	map_each(line, lines)
		if (line->key >= first && line->key < change->end)
			check_line(move, line);
}

void changing_enter_view(struct graph *graph, struct view *view)
{
	struct changing_code *code = view->changing =
		map_get(&graph->changing, (uintptr_t)view->space);
	if (!code)
		return;
	struct move_in_time move = { graph, view };
	changes_follow(&view->space->changes, &code->code, view->time_ns, check_change, &move);
	changes_follow(names_of(graph, view), &code->names, view->time_ns, check_change, &move);
	size_t inherited_names = count_inherited_names(graph, view->space);
	if (inherited_names != code->inherited_names)
		check_change(&move, &(struct range_change){ .end = UINT64_MAX });
	code->inherited_names = inherited_names;
}

void changing_free(struct changing_code *code)
{
	map_each(line, &code->by_line)
		for (struct current_block *current = line->pointer, *next; current;
		     current = next) {
			next = current->next;
			free_current(current);
		}
	map_fini(&code->by_vaddr);
	map_fini(&code->by_line);
	map_fini(&code->by_content);
	free(code);
}
