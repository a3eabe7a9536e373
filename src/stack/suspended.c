// A list of stacks by age, with an index of their stack pointers.
#include "stack/suspended.h"

#include <stdlib.h>
#include <string.h>

bool suspended_add(struct suspended_stacks *stacks, const struct frame *first, size_t depth)
{
	struct waiting *waiting = malloc(sizeof(*waiting) + (depth + 1) * sizeof(*first));
	if (!waiting)
		return false;
	if (stacks->count == MAX_SUSPENDED_STACKS)
		free(suspended_take(stacks, stacks->oldest));
	*waiting = (struct waiting){ .older = stacks->newest, .depth = depth };
	waiting->frames[0] = (struct frame){ .kind = FRAME_BASE };
	memcpy(waiting->frames + 1, first, depth * sizeof(*first));
	*(stacks->newest ? &stacks->newest->newer : &stacks->oldest) = waiting;
	stacks->newest = waiting;
	stacks->count++;

	for (size_t i = 0; i < depth; i++)
		if (first[i].sp &&
		    !map_put(&stacks->by_step, first[i].sp / SUSPENDED_STEP_BYTES, waiting))
			return false;
	return true;
}

bool suspended_add_all(struct suspended_stacks *stacks, const struct suspended_stacks *other)
{
	for (const struct waiting *waiting = other->oldest; waiting; waiting = waiting->newer)
		if (!suspended_add(stacks, waiting->frames + 1, waiting->depth))
			return false;
	return true;
}

struct waiting *suspended_take(struct suspended_stacks *stacks, struct waiting *waiting)
{
	*(waiting->newer ? &waiting->newer->older : &stacks->newest) = waiting->older;
	*(waiting->older ? &waiting->older->newer : &stacks->oldest) = waiting->newer;
	stacks->count--;
	for (size_t i = 1; i <= waiting->depth; i++)
		if (suspended_near(stacks, waiting->frames[i].sp) == waiting)
			map_remove(&stacks->by_step, waiting->frames[i].sp / SUSPENDED_STEP_BYTES);
	return waiting;
}

void suspended_drop_root(struct suspended_stacks *stacks, uint64_t sp)
{
	struct waiting *waiting = suspended_near(stacks, sp);
	if (waiting && waiting->frames[1].sp == sp)
		free(suspended_take(stacks, waiting));
}

void suspended_fini(struct suspended_stacks *stacks)
{
	for (struct waiting *waiting = stacks->newest, *older; waiting; waiting = older) {
		older = waiting->older;
		free(waiting);
	}
	map_fini(&stacks->by_step);
	*stacks = (struct suspended_stacks){ 0 };
}
