// A list of stacks by age, with an index of their stack pointers.
#include "stack/suspended.h"

#include <stdlib.h>
#include <string.h>

bool shelf_add(struct shelf *shelf, const struct frame *first, size_t depth)
{
	struct waiting *waiting = malloc(sizeof(*waiting) + (depth + 1) * sizeof(*first));
	if (!waiting)
		return false;
	if (shelf->count == MAX_SHELVED_STACKS)
		free(shelf_take(shelf, shelf->oldest));
	*waiting = (struct waiting){ .older = shelf->newest, .depth = depth };
	waiting->frames[0] = (struct frame){ .kind = FRAME_BASE };
	memcpy(waiting->frames + 1, first, depth * sizeof(*first));
	*(shelf->newest ? &shelf->newest->newer : &shelf->oldest) = waiting;
	shelf->newest = waiting;
	shelf->count++;

	for (size_t i = 0; i < depth; i++)
		if (first[i].sp &&
		    !map_put(&shelf->by_step, first[i].sp / SHELF_STEP_BYTES, waiting))
			return false;
	return true;
}

bool shelf_add_all(struct shelf *shelf, const struct shelf *other)
{
	for (const struct waiting *waiting = other->oldest; waiting; waiting = waiting->newer)
		if (!shelf_add(shelf, waiting->frames + 1, waiting->depth))
			return false;
	return true;
}

struct waiting *shelf_take(struct shelf *shelf, struct waiting *waiting)
{
	*(waiting->newer ? &waiting->newer->older : &shelf->newest) = waiting->older;
	*(waiting->older ? &waiting->older->newer : &shelf->oldest) = waiting->newer;
	shelf->count--;
	for (size_t i = 1; i <= waiting->depth; i++)
		if (shelf_near(shelf, waiting->frames[i].sp) == waiting)
			map_remove(&shelf->by_step, waiting->frames[i].sp / SHELF_STEP_BYTES);
	return waiting;
}

void shelf_drop_root(struct shelf *shelf, uint64_t sp)
{
	struct waiting *waiting = shelf_near(shelf, sp);
	if (waiting && waiting->frames[1].sp == sp)
		free(shelf_take(shelf, waiting));
}

void shelf_fini(struct shelf *shelf)
{
	for (struct waiting *waiting = shelf->newest, *older; waiting; waiting = older) {
		older = waiting->older;
		free(waiting);
	}
	map_fini(&shelf->by_step);
	*shelf = (struct shelf){ 0 };
}
