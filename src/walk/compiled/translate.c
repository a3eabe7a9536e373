// The code of each kind of block. It does what the step of walk.h for that kind does.
//
// In a block's code the stack is aligned as at the start of a C function. No trace can lead it
// astray: the only jumps to addresses from memory go to a helper, or to what one has returned.
#include "walk/compiled/translate.h"

#include "walk/compiled/routines.h"

_Static_assert(TOKEN_TIP == 0, "take_tip() makes a null pointer of it");

bool can_translate(const struct block *block)
{
	switch (block->shortcut) {
	case SHORTCUT_CONDITIONAL:
		return block->next[0] || block->next[1];
	case SHORTCUT_CALL:
		return block->next[0] && block->next[1] && block->end <= INT32_MAX &&
		       !is_local_call(block, block->next[1]);
	case SHORTCUT_INDIRECT_CALL:
		return block->next[0] != NULL;
	case SHORTCUT_GOTO:
	case SHORTCUT_TAIL_JUMP:
		return block->next[1] != NULL;
	default:
		return block->shortcut < SHORTCUT_NONE;
	}
}

static void add_fixup(struct translation *t, uint8_t *displacement, const struct block *block,
		      bool exits)
{
	struct compiled *compiled = t->compiled;
	compiled->fixups.items[compiled->fixups.count++] =
		(struct fixup){ block, (uint32_t)(displacement - compiled->code), exits };
}

static void exit_if(struct translation *t, enum x86_condition condition, const struct block *block)
{
	add_fixup(t, emit_branch(&t->code, condition), block, true);
}

static void go_if(struct translation *t, enum x86_condition condition, const struct block *block)
{
	if (condition != X86_ALWAYS || block != t->next)
		add_fixup(t, emit_branch(&t->code, condition), block, false);
}

static int32_t counter_of(uint32_t index, size_t way)
{
	return (int32_t)(index * sizeof(struct counter) + way * sizeof(uint64_t));
}

static void count(struct translation *t, const struct block *block, size_t way)
{
	if (t->compiled->counts_blocks || (way && block->shortcut != SHORTCUT_CONDITIONAL))
		emit_count(&t->code, COUNTERS, counter_of(block->index, way));
	emit_add_constant(&t->code, NOW, block->instructions);
}

static void name_block(struct translation *t, const struct block *block)
{
	emit_move_constant(&t->code, RCX, (uintptr_t)block);
}

static void exit_unless_certain(struct translation *t, const struct block *block)
{
	emit_compare_memory(&t->code, OUTCOME, FIELD(stop));
	exit_if(t, X86_EQUAL, block);
}

static void exit_unless_room(struct translation *t, const struct block *block)
{
	emit_compare_memory(&t->code, RSP, FIELD(deepest));
	exit_if(t, X86_BELOW_OR_EQUAL, block);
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
		count(t, block, way);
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
	count(t, block, way);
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

static void open_known_call(struct translation *t, const struct block *block,
			    const struct block *callee)
{
	if (t->compiled->is_general)
		pass_state(t);
	emit_lea(&t->code, RCX, BIAS, (int32_t)block->end);
	emit_move_constant(
		&t->code, R8,
		key_of_pair(block->index,
			    callee->function | (is_counted(callee) ? CALLEE_IS_COUNTED : 0)));
	if (t->compiled->is_general)
		emit_call_memory(&t->code, FIELD(helpers.call));
	else
		patch_branch(emit_call(&t->code), t->compiled->code + t->compiled->calls);
}

static void call_known(struct translation *t, const struct block *block, const struct block *callee)
{
	emit_push(&t->code, BIAS);
	// The code for a target of an indirect call must stay within reach of a short branch.
	if (block->shortcut != SHORTCUT_CALL || !inline_open_call(t, block, callee))
		open_known_call(t, block, callee);
	add_fixup(t, emit_call(&t->code), callee, false);
	emit_pop(&t->code, BIAS);
}

static void translate_call(struct translation *t, const struct block *block)
{
	exit_unless_certain(t, block);
	exit_unless_room(t, block);
	count(t, block, is_counted(block->next[1]));
	call_known(t, block, block->next[1]);
	go_if(t, X86_ALWAYS, block->next[0]);
}

/** As jump_to_entry(). Where the top frame is not an ordinary one, the code after this goes on. */
static void try_tail_call(struct translation *t, const struct block *block)
{
	const struct block *callee = block->next[1];
	if (t->compiled->is_general || block->flags & BLOCK_STUB || callee->flags != BLOCK_ENTRY)
		return;
	uint8_t *unusual[3];
	exit_unless_certain(t, block);
	emit_compare_u32(&t->code, FRAME(function), block->function);
	unusual[0] = emit_short_branch(&t->code, X86_SHORT_JUMP_IF | X86_NOT_EQUAL);
	emit_compare_u8(&t->code, FRAME(lazy), false);
	unusual[1] = emit_short_branch(&t->code, X86_SHORT_JUMP_IF | X86_NOT_EQUAL);
	emit_load(&t->code, RDI, FIELD(walk.counts));
	emit_compare_memory(&t->code, TOP, STACK(limit));
	unusual[2] = emit_short_branch(&t->code, X86_SHORT_JUMP_IF | X86_EQUAL);
	count(t, block, 1);
	emit_move_constant(&t->code, R8, key_of_pair(block->function, callee->function));
	patch_branch(emit_call(&t->code), t->compiled->code + t->compiled->tail_calls);
	add_fixup(t, emit_branch(&t->code, X86_ALWAYS), callee, false);
	for (size_t i = 0; i < ARRAY_SIZE(unusual); i++)
		land_short_branch(unusual[i], t->code);
}

struct target {
	const struct block_detail *detail;
	uint32_t link;
	uint64_t count;
};

/** Lists the commonest targets that need no helper, in that order, and returns how many. */
static size_t list_targets(const struct translation *t, const struct block *block,
			   struct target targets[MAX_TARGETS + 1])
{
	const struct graph *graph = t->graph;
	size_t count = 0;
	for (uint32_t after = block_detail(graph, block)->links; after;
	     after = graph->links.items[after - 1].older) {
		const struct link *link = &graph->links.items[after - 1];
		const uint64_t *ways = t->counts->links.items[after - 1].ways;
		struct target target = { &graph->details.items[link->to], after - 1,
					 ways[0] + ways[1] };
		if (!link->is_near || !is_plain_target(block, target.detail->block) ||
		    after > MAX_COUNTERS || MAX(target.detail->start, block->end) > INT32_MAX)
			continue;
		size_t at = count;
		for (; at && targets[at - 1].count < target.count; at--)
			targets[at] = targets[at - 1];
		targets[at] = target;
		count += count < MAX_TARGETS;
	}
	return count;
}

/** As take_token(), for the one in RAX. */
static void take_tip(struct translation *t)
{
	emit_add_constant(&t->code, RAX, sizeof(struct token));
	emit_store(&t->code, FIELD(walk.token), RAX);
	emit_load_low_half(&t->code, LIMIT, RAX, offsetof(struct token, position));
	emit_add_memory(&t->code, LIMIT, FIELD(walk.outcomes));
	emit_load_u8(&t->code, RAX, RAX, offsetof(struct token, kind));
	emit_test_low_half(&t->code, RAX);
	emit_move_if(&t->code, X86_NOT_EQUAL, RAX, LIMIT);
	emit_store(&t->code, FIELD(stop), RAX);
}

/** The token is taken before its target is known, and put back if that needs the helper. */
static void try_targets(struct translation *t, const struct block *block,
			const struct target *targets, size_t target_count)
{
	bool is_call = block->shortcut == SHORTCUT_INDIRECT_CALL;
	emit_load(&t->code, RAX, FIELD(walk.token));
	emit_compare_u8(&t->code, RAX, offsetof(struct token, kind), TOKEN_TIP);
	exit_if(t, X86_NOT_EQUAL, block);
	emit_lea(&t->code, RDX, OUTCOME, MAX_WAITING_OUTCOMES);
	emit_compare(&t->code, LIMIT, RDX);
	exit_if(t, X86_ABOVE, block);
	emit_load(&t->code, RDX, RAX, offsetof(struct token, value));
	emit_subtract(&t->code, RDX, BIAS);
	take_tip(t);
	emit_load(&t->code, RCX, FIELD(link_counters));
	for (const struct target *target = targets; target < targets + target_count; target++) {
		const struct block *to = target->detail->block;
		emit_compare_constant(&t->code, RDX, (int32_t)target->detail->start);
		uint8_t *other = emit_short_branch(&t->code, X86_SHORT_JUMP_IF | X86_NOT_EQUAL);
		emit_count(&t->code, RCX, counter_of(target->link, is_call && is_counted(to)));
		count(t, block, 0);
		if (is_call)
			call_known(t, block, to);
		add_fixup(t, emit_branch(&t->code, X86_ALWAYS), is_call ? block->next[0] : to,
			  false);
		land_short_branch(other, t->code);
	}
	emit_load(&t->code, RAX, FIELD(walk.token));
	emit_add_constant(&t->code, RAX, -(int32_t)sizeof(struct token));
	emit_store(&t->code, FIELD(walk.token), RAX);
}

static void translate_indirect(struct translation *t, const struct block *block)
{
	struct target targets[MAX_TARGETS + 1];
	size_t target_count = list_targets(t, block, targets);
	t->is_complete = false;
	if (block->shortcut == SHORTCUT_INDIRECT_CALL)
		exit_unless_room(t, block);
	if (target_count)
		try_targets(t, block, targets, target_count);
	name_block(t, block);
	if (block->shortcut == SHORTCUT_INDIRECT_JUMP) {
		translate_jump_by(t, offsetof(struct run, helpers.indirect_jump));
		return;
	}
	call_step(t, offsetof(struct run, helpers.indirect_call));
	emit_call_register(&t->code, RAX);
	emit_pop(&t->code, BIAS);
	go_if(t, X86_ALWAYS, block->next[0]);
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
		count(t, block, 0);
		go_if(t, X86_ALWAYS, block->next[1]);
		break;
	default:
		try_tail_call(t, block);
		name_block(t, block);
		translate_jump_by(t, offsetof(struct run, helpers.tail_jump));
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

static bool add_block(struct translation *t, const struct block *block)
{
	struct compiled *compiled = t->compiled;
	struct compiled_block *state = &compiled->blocks.items[block->index];
	if (!vector_reserve(&compiled->fixups, compiled->fixups.count + 2 * MAX_TARGETS + 8))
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
	t->is_complete = true;
	if (state->long_runs == LONG_RUNS)
		try_strides(t, block);
	translate_block(t, block);
	state->is_complete = t->is_complete;
	state->versions++;
	return true;
}

bool translate(struct compiled *compiled, const struct graph *graph, const struct counts *counts,
	       const struct block_list *blocks)
{
	compiled->fixups.count = 0;
	struct translation t = { compiled, graph, counts, compiled->code + compiled->size };
	if (!compiled->size)
		write_routines(&t);
	for (size_t i = 0; i < blocks->all.count; i++) {
		t.next = i + 1 < blocks->all.count ? blocks->all.items[i + 1] : NULL;
		if (t.next && only_lacks_a_way(&compiled->blocks.items[t.next->index]))
			t.next = NULL; // what follows is not its start
		if (!add_block(&t, blocks->all.items[i]))
			return false;
	}
	if (!resolve(&t))
		return false;
	compiled->size = here(&t);
	return true;
}
