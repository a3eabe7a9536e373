// The ways into compiled code and out of it, and the shadow stack where C is not needed for it.
#include "walk/compiled/routines.h"

_Static_assert(
	FRAME_CALL == 0 && offsetof(struct frame, node) == offsetof(struct frame, function) + 4 &&
		offsetof(struct frame, lazy) == offsetof(struct frame, call_block) + 7,
	"write_open_frame() clears the rest of these two words as it stores their low halves");

static const uint8_t preserved[] = { OUTCOME, LIMIT, NOW, COUNTERS, BIAS, RUN };

void pass_state(struct translation *t)
{
	emit_move(&t->code, RDI, RUN);
	emit_move(&t->code, RSI, NOW);
	emit_move(&t->code, RDX, OUTCOME);
}

static void store_stack(struct translation *t)
{
	if (t->compiled->is_general)
		return;
	emit_load(&t->code, RDI, FIELD(walk.counts));
	emit_store(&t->code, STACK(top), TOP);
	emit_store(&t->code, STACK(charged), CHARGED);
}

static void load_state(struct translation *t)
{
	emit_load(&t->code, OUTCOME, FIELD(walk.outcome));
	emit_load(&t->code, NOW, FIELD(walk.now));
	emit_load(&t->code, LIMIT, FIELD(walk.limit));
	emit_load(&t->code, BIAS, FIELD(walk.bias));
	if (t->compiled->is_general)
		return;
	emit_load(&t->code, RDI, FIELD(walk.counts));
	emit_load(&t->code, TOP, STACK(top));
	emit_load(&t->code, TALLIES, STACK(tallies));
	emit_load(&t->code, CHARGED, STACK(charged));
}

void call_step(struct translation *t, size_t helper)
{
	emit_push(&t->code, BIAS);
	store_stack(t);
	pass_state(t);
	emit_move(&t->code, R8, BIAS);
	emit_call_memory(&t->code, RUN, (int32_t)helper);
	load_state(t);
}

void translate_jump_by(struct translation *t, size_t helper)
{
	call_step(t, helper);
	emit_pop(&t->code, RCX);
	emit_jump_register(&t->code, RAX);
}

static void write_entry(struct translation *t)
{
	for (size_t i = 0; i < ARRAY_SIZE(preserved); i++)
		emit_push(&t->code, preserved[i]);
	emit_move(&t->code, RUN, RDI);
	emit_store(&t->code, FIELD(floor), RSP);
	emit_move(&t->code, RAX, RSP);
	emit_subtract_memory(&t->code, RAX, FIELD(deepest));
	emit_store(&t->code, FIELD(deepest), RAX);
	emit_load(&t->code, COUNTERS, FIELD(walk.counters));
	load_state(t);
	emit_jump_register(&t->code, RSI);
}

/** Takes the block in RCX. */
static void write_exit(struct translation *t)
{
	t->compiled->exit = here(t);
	emit_store(&t->code, FIELD(walk.block), RCX);
	emit_store(&t->code, FIELD(walk.outcome), OUTCOME);
	emit_store(&t->code, FIELD(walk.now), NOW);
	emit_store(&t->code, FIELD(walk.bias), BIAS);
	store_stack(t);
	t->compiled->leave = here(t);
	emit_load(&t->code, RSP, FIELD(floor));
	for (size_t i = ARRAY_SIZE(preserved); i--;)
		emit_pop(&t->code, preserved[i]);
	t->compiled->only_return = here(t);
	emit_return(&t->code);
}

/** Puts the address of the tally of the function in @reg there. */
static void find_tally(struct translation *t, unsigned reg)
{
	emit_multiply(&t->code, reg, sizeof(struct tally));
	emit_add(&t->code, reg, TALLIES);
}

/** As charge(). Leaves the top function's tally in RAX. */
static void write_charge(struct translation *t)
{
	emit_load_low_half(&t->code, RAX, FRAME(function));
	find_tally(t, RAX);
	emit_move(&t->code, RDX, NOW);
	emit_subtract(&t->code, RDX, CHARGED);
	emit_move(&t->code, CHARGED, NOW);
	emit_add_to_memory(&t->code, RAX, offsetof(struct tally, self), RDX);
}

/** Adds a frame that returns to the address in RCX, and has no stack pointer and no time. */
static void write_bare_frame(struct translation *t)
{
	emit_add_constant(&t->code, TOP, sizeof(struct frame));
	emit_store(&t->code, FRAME(return_vaddr), RCX);
	emit_clear(&t->code, RCX);
	emit_store(&t->code, FRAME(sp), RCX);
	emit_store(&t->code, FRAME(spent_base), RCX);
	emit_store(&t->code, FRAME(spent_base) + 8, RCX);
}

/** As open_totals(), for the tally at @base + @offset. */
static void write_open_totals(struct translation *t, unsigned base, size_t offset)
{
	emit_load(&t->code, RAX, base, (int32_t)(offset + offsetof(struct tally, total)));
	emit_subtract(&t->code, RAX, NOW);
	emit_store(&t->code, FRAME(total_base), RAX);
}

bool inline_open_call(struct translation *t, const struct block *block, const struct block *callee)
{
	size_t tally = callee->function * sizeof(struct tally);
	if (t->compiled->is_general || tally > INT32_MAX - sizeof(struct tally))
		return false;
	write_charge(t);
	emit_lea(&t->code, RCX, BIAS, (int32_t)block->end);
	write_bare_frame(t);
	emit_store_s32(&t->code, FRAME(function), (int32_t)callee->function);
	emit_store_s32(&t->code, FRAME(call_block), (int32_t)block->index);
	write_open_totals(t, TALLIES, tally);
	return true;
}

/** As open_frame(), with the arguments of the helper for a call. */
static void write_open_frame(struct translation *t)
{
	write_bare_frame(t);
	emit_move(&t->code, RAX, R8);
	emit_and_low_half(&t->code, RAX, ~CALLEE_FLAGS);
	emit_store(&t->code, FRAME(function), RAX);
	emit_shift_right(&t->code, R8, 32);
	emit_store(&t->code, FRAME(call_block), R8);
	find_tally(t, RAX);
	write_open_totals(t, RAX, 0);
}

/** As close_totals(), for the tally in RAX; and drops the frame. */
static void write_close_frame(struct translation *t)
{
	emit_load(&t->code, RDX, FRAME(total_base));
	emit_add(&t->code, RDX, NOW);
	emit_store(&t->code, RAX, offsetof(struct tally, total), RDX);
	emit_add_constant(&t->code, TOP, -(int32_t)sizeof(struct frame));
}

/** As open_call(). */
static void write_open_call(struct translation *t)
{
	t->compiled->calls = here(t);
	write_charge(t);
	write_open_frame(t);
	emit_return(&t->code);
}

/** As the end of jump_to_entry(). Takes key_of_pair(caller, callee) in R8. */
static void write_tail_call(struct translation *t)
{
	t->compiled->tail_calls = here(t);
	emit_load(&t->code, RCX, FRAME(return_vaddr));
	write_charge(t);
	emit_compare_u8(&t->code, FRAME(kind), FRAME_TAIL);
	uint8_t *is_real = emit_short_branch(&t->code, X86_SHORT_JUMP_IF | X86_NOT_EQUAL);
	write_close_frame(t);
	land_short_branch(is_real, t->code);
	write_open_frame(t);
	emit_store_u8(&t->code, FRAME(kind), FRAME_TAIL);
	emit_return(&t->code);
}

/** As close_call(). */
static void write_close_call(struct translation *t)
{
	write_charge(t);
	const uint8_t *again = t->code;
	write_close_frame(t);
	emit_compare_u8(&t->code, FRAME(kind) + (int32_t)sizeof(struct frame), FRAME_TAIL);
	uint8_t *was_tail = emit_short_branch(&t->code, X86_SHORT_JUMP_IF | X86_EQUAL);
	emit_return(&t->code);
	land_short_branch(was_tail, t->code);
	emit_load_low_half(&t->code, RAX, FRAME(function));
	find_tally(t, RAX);
	emit_jump(&t->code, again);
}

/** Takes the block in RCX, the offset of its counter in RAX, and its instructions in RDX. */
static void write_return(struct translation *t)
{
	const uint8_t *by_tip = t->code;
	translate_jump_by(t, offsetof(struct run, helpers.return_by_tip));
	const uint8_t *at_floor = t->code;
	translate_jump_by(t, offsetof(struct run, helpers.return_at_floor));

	t->compiled->returns = here(t);
	emit_compare_memory(&t->code, RSP, FIELD(floor));
	patch_branch(emit_branch(&t->code, X86_EQUAL), at_floor);
	emit_compare(&t->code, OUTCOME, LIMIT);
	patch_branch(emit_branch(&t->code, X86_EQUAL), by_tip);
	emit_compare_u8(&t->code, OUTCOME, 0, 0);
	patch_branch(emit_branch(&t->code, X86_EQUAL), t->compiled->code + t->compiled->exit);
	emit_add_constant(&t->code, OUTCOME, 1);
	emit_add(&t->code, NOW, RDX);
	if (t->compiled->counts_blocks) {
		emit_add(&t->code, RAX, COUNTERS);
		emit_count(&t->code, RAX, 0);
	}
	if (t->compiled->is_general) {
		pass_state(t);
		emit_jump_memory(&t->code, FIELD(helpers.returned));
	} else {
		write_close_call(t);
		write_open_call(t);
		write_tail_call(t);
	}
}

void write_routines(struct translation *t)
{
	write_entry(t);
	write_exit(t);
	write_return(t);
}
