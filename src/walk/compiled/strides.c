// Filling the tables of strides as they are needed, and walking by them.
#include "walk/compiled/strides.h"

#include "base/bytes.h"
#include "walk/walk.h"

#define TABLE_STRIDES (1u << STRIDE_OUTCOMES)
#define MAX_TABLES 256 // more would not stay in the caches
#define MAX_STRIDE_INSTRUCTIONS ((1u << 24) - 1)

/** How far a walk gets without touching the stack. */
struct reach {
	const struct block *block;
	size_t outcomes;
	uint64_t instructions;
	bool may_grow; // it has stopped at a way that is not known yet
};

static struct reach follow(const struct block *block, const uint8_t *outcomes, size_t count)
{
	struct reach reach = { block };
	while (reach.outcomes < count) {
		bool is_conditional = reach.block->shortcut == SHORTCUT_CONDITIONAL;
		if (!is_conditional && reach.block->shortcut != SHORTCUT_GOTO)
			break;
		const struct block *next =
			reach.block->next[!is_conditional || outcomes[reach.outcomes]];
		if ((reach.may_grow = !next))
			break;
		reach.outcomes += is_conditional;
		reach.instructions += reach.block->instructions;
		reach.block = next;
	}
	return reach;
}

bool is_in_long_run(const struct walk *w, size_t outcomes)
{
	return (size_t)(w->limit - w->outcome) >= outcomes &&
	       follow(w->block, w->outcome, outcomes).outcomes == outcomes;
}

bool strides_add(struct strides *strides, const struct block *block, uint32_t *table)
{
	const struct map_entry *known = map_find(&strides->tables, block->index);
	*table = (uint32_t)(known ? known->number : strides->blocks.count * TABLE_STRIDES);
	return known || (strides->blocks.count < MAX_TABLES &&
			 vector_extend(&strides->all, *table + TABLE_STRIDES) &&
			 vector_push(&strides->blocks, block) &&
			 map_count(&strides->tables, block->index, *table));
}

static const struct block *block_of(const struct strides *strides, uint32_t table)
{
	return strides->blocks.items[table / TABLE_STRIDES];
}

static unsigned eight_outcomes(const uint8_t *outcomes)
{
	return (unsigned)(load_u64(outcomes) * 0x0102040810204080 >> 56);
}

/** Returns all zeros if the stride cannot be known yet, or there is no room for its end. */
static struct stride fill(struct strides *strides, uint32_t table, const uint8_t *outcomes)
{
	struct reach reach = follow(block_of(strides, table), outcomes, STRIDE_OUTCOMES);
	uint32_t to = reach.block->index;
	if (reach.may_grow || reach.instructions > MAX_STRIDE_INSTRUCTIONS ||
	    (reach.outcomes == STRIDE_OUTCOMES && !strides_add(strides, reach.block, &to)))
		return (struct stride){ 0 };
	return strides->all.items[table + eight_outcomes(outcomes)] =
		       (struct stride){ to, reach.instructions & MAX_STRIDE_INSTRUCTIONS,
					(uint8_t)reach.outcomes };
}

bool walk_strides(struct walk *w, struct strides *strides, uint32_t table)
{
	const uint8_t *outcome = w->outcome;
	uint64_t instructions = 0;
	const struct block *end = NULL;
	while (w->limit - outcome >= STRIDE_OUTCOMES) {
		struct stride stride = (strides->all.items + eight_outcomes(outcome))[table];
		if (unlikely(stride.outcomes != STRIDE_OUTCOMES)) {
			if (!stride.to)
				stride = fill(strides, table, outcome);
			if (stride.outcomes != STRIDE_OUTCOMES) {
				end = stride.to ? w->graph->details.items[stride.to].block : NULL;
				outcome += stride.outcomes;
				instructions += stride.instructions;
				break;
			}
		}
		outcome += STRIDE_OUTCOMES;
		instructions += stride.instructions;
		table = stride.to;
	}
	w->block = end ? end : block_of(strides, table);
	w->outcome = outcome;
	w->now += instructions;
	return instructions != 0;
}

void strides_forget_changing(struct strides *strides)
{
	for (size_t i = 0; i < strides->blocks.count; i++)
		if (strides->blocks.items[i]->flags & BLOCK_CHANGING)
			memset(strides->all.items + i * TABLE_STRIDES, 0,
			       TABLE_STRIDES * sizeof(struct stride));
}

void strides_fini(struct strides *strides)
{
	vector_fini(&strides->all);
	vector_fini(&strides->blocks);
	map_fini(&strides->tables);
}
