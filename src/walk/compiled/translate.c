// The code of each kind of block. It does what the step of walk.h for that kind does.
//
// In a block's code the stack is aligned as at the start of a C function. No trace can lead it
// astray: the only jumps to addresses from memory go to a helper, to what one has returned, or by a
// table in the code itself.
#include "walk/compiled/translate.h"

#include "walk/compiled/routines.h"

bool can_translate(const struct block *block)
{
	switch (block->shortcut) {
	case SHORTCUT_CONDITIONAL:
		return block->next[0] || block->next[1];
	case SHORTCUT_CALL:
		return block->next[0] && block->next[1] && block->end <= INT32_MAX &&
		       is_plain_call(block, block->next[1]);
	case SHORTCUT_INDIRECT_CALL:
		return block->next[0] != NULL;
	case SHORTCUT_GOTO:
	case SHORTCUT_TAIL_JUMP:
		return block->next[1] != NULL;
	default:
		return block->shortcut < SHORTCUT_NONE;
	}
}

static void translate_conditional(struct translation *t, const struct block *block)
{
	bool has_one_way = !block->next[0] || !block->next[1];
	size_t way = has_one_way ? !block->next[0] : block->next[1] == t->next;
	t->is_complete = !has_one_way;
	emit_compare(&t->code, OUTCOME, LIMIT);
	exit_if(t, X86_EQUAL, block);
	if (has_one_way) {
		emit_compare_u8(&t->code, OUTCOME, 0, (uint8_t)way);
		exit_if(t, X86_NOT_EQUAL, block);
		struct compiled_block *state = &t->compiled->blocks.items[block->index];
		state->open_way = vector_last(&t->compiled->fixups)->at;
		state->open_way_is_taken = !way;
		emit_add_constant(&t->code, OUTCOME, 1);
		count_way(t, block, way);
	} else {
		emit_load_u8(&t->code, RAX, OUTCOME, 0);
		emit_add_constant(&t->code, OUTCOME, 1);
		emit_add_constant(&t->code, NOW, block->instructions);
		if (t->compiled->counts_blocks)
			emit_count_indexed(&t->code, COUNTERS, RAX, counter_of(block->index, 0));
		emit_test_low_half(&t->code, RAX);
		go_if(t, way ? X86_EQUAL : X86_NOT_EQUAL, block->next[!way]);
	}
	go_if(t, X86_ALWAYS, block->next[way]);
}

/** Adds the second way to a block's code, and leaves the first where it is. */
static void close_open_way(struct translation *t, const struct block *block,
			   struct compiled_block *state)
{
	size_t way = state->open_way_is_taken;
	if (!block->next[way])
		return;
	patch_branch(t->compiled->code + state->open_way, t->code);
	state->open_way = 0;
	state->is_complete = true;
	emit_add_constant(&t->code, OUTCOME, 1);
	count_way(t, block, way);
	go_if(t, X86_ALWAYS, block->next[way]);
}

static void try_strides(struct translation *t, const struct block *block)
{
	uint32_t table;
	if (!strides_add(&t->compiled->strides, block, &table))
		return;
	emit_lea(&t->code, RAX, OUTCOME, STRIDE_OUTCOMES);
	emit_compare(&t->code, RAX, LIMIT);
	uint8_t *too_few = emit_short_branch(&t->code, X86_SHORT_JUMP_IF | X86_ABOVE);
	emit_store_u32(&t->code, FIELD(stride_table), table);
	name_block(t, block);
	translate_jump_by(t, offsetof(struct run, helpers.strides));
	land_short_branch(too_few, t->code);
}

static void translate_block(struct translation *t, const struct block *block)
{
	switch (block->shortcut) {
	case SHORTCUT_CONDITIONAL:
		translate_conditional(t, block);
		break;
	case SHORTCUT_CALL:
		translate_call(t, block);
		break;
	case SHORTCUT_INDIRECT_CALL:
	case SHORTCUT_INDIRECT_JUMP:
		translate_indirect(t, block);
		break;
	case SHORTCUT_RETURN:
		name_block(t, block);
		if (t->compiled->counts_blocks)
			emit_move_constant(&t->code, RAX, (uint32_t)counter_of(block->index, 0));
		emit_move_constant(&t->code, RDX, block->instructions);
		emit_jump(&t->code, t->compiled->code + t->compiled->returns);
		break;
	case SHORTCUT_GOTO:
		exit_unless_certain(t, block);
		count_way(t, block, 0);
		go_if(t, X86_ALWAYS, block->next[1]);
		break;
	default:
		translate_tail_jump(t, block);
	}
}

/** Leads each new branch to its block's code, or else to an exit. The branches of a block follow
 * each other, and share that. */
static bool resolve(struct translation *t)
{
	struct compiled *compiled = t->compiled;
	const struct block *last_block = NULL;
	const uint8_t *last_exit = NULL;
	if (!vector_reserve(&compiled->waiting, compiled->waiting.count + compiled->fixups.count))
		return false;
	vector_each(fixup, &compiled->fixups) {
		const uint8_t *target =
			fixup->exits ? NULL : compiled_start(compiled, fixup->block);
		if (!target && !fixup->exits) {
			uint32_t *newest = &compiled->blocks.items[fixup->block->index].waiting;
			compiled->waiting.items[compiled->waiting.count++] =
				(struct waiting_branch){ fixup->at, *newest };
			*newest = (uint32_t)compiled->waiting.count;
		}
		if (!target && fixup->block != last_block) {
			last_block = fixup->block;
			last_exit = t->code;
			name_block(t, fixup->block);
			emit_jump(&t->code, compiled->code + compiled->exit);
		}
		patch_branch(compiled->code + fixup->at, target ? target : last_exit);
	}
	return true;
}

static void start_block(struct translation *t, struct compiled_block *state)
{
	const struct waiting_branch *waiting = t->compiled->waiting.items;
	for (; state->waiting; state->waiting = waiting[state->waiting - 1].older)
		patch_branch(t->compiled->code + waiting[state->waiting - 1].at, t->code);
	state->start = here(t);
}

static bool only_lacks_a_way(const struct compiled_block *state)
{
	return state->start && state->open_way && state->long_runs != LONG_RUNS;
}

/** What follows may not be its start, and code that may be dropped is entered only at its first. */
static bool may_run_into(const struct compiled *compiled, const struct block *block)
{
	const struct compiled_block *state = &compiled->blocks.items[block->index];
	return !only_lacks_a_way(state) && !(state->start && block->flags & BLOCK_CHANGING);
}

static bool add_block(struct translation *t, const struct block *block)
{
	struct compiled *compiled = t->compiled;
	struct compiled_block *state = &compiled->blocks.items[block->index];
	if (!vector_reserve(&compiled->fixups, compiled->fixups.count + 2 * MAX_TARGETS + 16))
		return false;
	if (only_lacks_a_way(state)) {
		close_open_way(t, block, state);
		return true;
	}
	uint8_t *first = compiled->code + state->start;
	if (state->start)
		emit_jump(&first, t->code);
	else
		start_block(t, state);
	state->open_way = 0;
	state->is_dropped = false;
	t->is_complete = true;
	if (state->long_runs == LONG_RUNS)
		try_strides(t, block);
	translate_block(t, block);
	state->is_complete = t->is_complete;
	state->versions++;
	return true;
}

void translate_exit(struct compiled *compiled, const struct block *block)
{
	struct compiled_block *state = &compiled->blocks.items[block->index];
	struct translation t = { compiled, .code = compiled->code + compiled->size };
	uint8_t *first = compiled->code + state->start;
	emit_jump(&first, t.code);
	name_block(&t, block);
	emit_jump(&t.code, compiled->code + compiled->exit);
	compiled->size = here(&t);
	state->open_way = 0;
	state->is_complete = false;
}

bool translate(struct compiled *compiled, struct graph *graph, const struct counts *counts,
	       const struct block_list *blocks)
{
	compiled->fixups.count = 0;
	struct translation t = { compiled, graph, counts, compiled->code + compiled->size };
	if (!compiled->size)
		write_routines(&t);
	for (size_t i = 0; i < blocks->all.count; i++) {
		t.next = i + 1 < blocks->all.count ? blocks->all.items[i + 1] : NULL;
		if (t.next && !may_run_into(compiled, t.next))
			t.next = NULL;
		if (!add_block(&t, blocks->all.items[i]))
			return false;
	}
	if (!resolve(&t))
		return false;
	compiled->size = here(&t);
	return true;
}
