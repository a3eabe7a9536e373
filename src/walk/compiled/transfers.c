// The code of calls, tail jumps and indirect branches.
//
// A target in the same file is compared by its offset. Any other is compared with the address that
// the lane has for its link, so the code holds in every process, and as changing code is retired.
#include "walk/compiled/routines.h"
#include "walk/compiled/translate.h"

#define MAX_COMPARED_TARGETS 4 // beyond which a table chooses among them
#define HASH_FACTOR 0x9e3779b1u

_Static_assert(TOKEN_TIP == 0, "take_tip() makes a null pointer of it");

struct target {
	const struct block_detail *detail;
	const struct link *link;
	uint32_t index; // of the link
	uint64_t count;
};

/** The branches to one place that lies ahead. */
struct label {
	uint8_t *branches[2 * MAX_TARGETS + 8];
	size_t count;
};

static void go_to_label(struct translation *t, enum x86_condition condition, struct label *label)
{
	label->branches[label->count++] = emit_branch(&t->code, condition);
}

static void place_label(const struct translation *t, struct label *label)
{
	while (label->count)
		patch_branch(label->branches[--label->count], t->code);
}

/** Lists the commonest targets that need no helper, in that order, and returns how many. */
static size_t list_targets(const struct translation *t, const struct block *block,
			   struct target *targets, size_t most)
{
	const struct graph *graph = t->graph;
	size_t count = 0;
	for (uint32_t after = block_detail(graph, block)->links; after;
	     after = graph->links.items[after - 1].older) {
		const struct link *link = &graph->links.items[after - 1];
		const uint64_t *ways = t->counts->links.items[after - 1].ways;
		struct target target = { &graph->details.items[link->to], link, after - 1,
					 ways[0] + ways[1] };
		bool is_placed = graph->targets->link_vaddrs.items[target.index] != NO_TARGET_VADDR;
		if ((!link->is_near && !is_placed) || !target.detail->block->instructions ||
		    !is_plain_target(t->compiled, block, target.detail->block) ||
		    after > MAX_COUNTERS || MAX(target.detail->start, block->end) > INT32_MAX ||
		    (count == most && targets[count - 1].count >= target.count))
			continue;
		size_t at = MIN(count, most - 1);
		for (; at && targets[at - 1].count < target.count; at--)
			targets[at] = targets[at - 1];
		targets[at] = target;
		count += count < most;
	}
	return count;
}

/** Goes to @other unless a TIP is due. Leaves that in RAX, and its address in RSI. */
static void peek_tip(struct translation *t, struct label *other)
{
	emit_load(&t->code, RAX, FIELD(walk.token));
	emit_compare_u8(&t->code, RAX, offsetof(struct token, kind), TOKEN_TIP);
	go_to_label(t, X86_NOT_EQUAL, other);
	emit_lea(&t->code, RDX, OUTCOME, MAX_WAITING_OUTCOMES);
	emit_compare(&t->code, LIMIT, RDX);
	go_to_label(t, X86_ABOVE, other);
	emit_load(&t->code, RSI, RAX, offsetof(struct token, value));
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

/** Sets the flags by whether the address in RSI is that of @target. It changes RDX. */
static void compare_target(struct translation *t, const struct target *target)
{
	if (target->link->is_near) {
		emit_lea(&t->code, RDX, BIAS, (int32_t)target->detail->start);
		emit_compare(&t->code, RSI, RDX);
	} else {
		emit_load(&t->code, RDX, FIELD(link_vaddrs));
		emit_compare_memory(&t->code, RSI, RDX,
				    (int32_t)(target->index * sizeof(uint64_t)));
	}
}

/** Moves the bias to that of @target. RSI has its address, unless a helper has been called. */
static void take_bias(struct translation *t, const struct target *target)
{
	if (target->link->is_near)
		return;
	if (t->compiled->is_general) {
		emit_load(&t->code, RSI, FIELD(link_vaddrs));
		emit_load(&t->code, RSI, RSI, (int32_t)(target->index * sizeof(uint64_t)));
	}
	emit_lea(&t->code, BIAS, RSI, -(int32_t)target->detail->start);
}

static void count_link(struct translation *t, const struct target *target, size_t way)
{
	emit_load(&t->code, RDX, FIELD(link_counters));
	emit_count(&t->code, RDX, counter_of(target->index, way));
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
			    callee->function | (is_counted(block, callee) ? CALLEE_IS_COUNTED : 0) |
				    (is_local_call(block, callee) ? CALLEE_IS_LOCAL : 0)));
	if (t->compiled->is_general)
		emit_call_memory(&t->code, FIELD(helpers.call));
	else
		patch_branch(emit_branch(&t->code, X86_AS_CALL),
			     t->compiled->code + t->compiled->calls);
}

/** Follows open_known_call(), and goes on after the return. */
static void call_block(struct translation *t, const struct block *block, const struct block *callee)
{
	if (is_local_call(block, callee) && !t->compiled->is_general)
		emit_store_u8(&t->code, FRAME(kind), FRAME_LOCAL);
	add_fixup(t, emit_branch(&t->code, X86_AS_CALL), callee, false);
	emit_pop(&t->code, BIAS);
	go_if(t, X86_ALWAYS, block->next[0]);
}

/** Sets the flags by whether the top frame is `lazy`. It may change RDI. */
static void test_lazy(struct translation *t)
{
	if (!t->compiled->is_general) {
		emit_compare_u8(&t->code, FRAME(lazy), false);
		return;
	}
	emit_load(&t->code, RDI, FIELD(walk.counts));
	emit_load(&t->code, RDI, STACK(top));
	emit_compare_u8(&t->code, RDI, offsetof(struct frame, lazy), false);
}

/** Goes to @other unless jump_to_entry() would take the top frame. */
static void check_tail_call(struct translation *t, const struct block *block, struct label *other)
{
	emit_compare_u32(&t->code, FRAME(function), block->function);
	go_to_label(t, X86_NOT_EQUAL, other);
	test_lazy(t);
	go_to_label(t, X86_NOT_EQUAL, other);
	emit_load(&t->code, RDI, FIELD(walk.counts));
	emit_compare_memory(&t->code, TOP, STACK(limit));
	go_to_label(t, X86_EQUAL, other);
}

static void open_tail_call(struct translation *t, const struct block *block,
			   const struct block *callee)
{
	emit_move_constant(&t->code, R8, key_of_pair(block->function, callee->function));
	patch_branch(emit_branch(&t->code, X86_AS_CALL),
		     t->compiled->code + t->compiled->tail_calls);
}

/**
 * Finds where the PLT entry that @block leads to is bound. The block then counts its calls to that
 * function, as it would if there were no entry between, and so can do that for only one.
 */
static bool find_binding(struct translation *t, const struct block *block, struct target *target)
{
	const struct block *stub = block->next[1];
	uint32_t *callee = &t->graph->details.items[block->index].callee;
	if (t->compiled->is_general || block->flags & (BLOCK_STUB | BLOCK_CHANGING) ||
	    !(stub->flags & BLOCK_STUB) || stub->shortcut != SHORTCUT_INDIRECT_JUMP ||
	    stub->index >= MAX_COUNTERS)
		return false;
	t->is_complete = list_targets(t, stub, target, 1) &&
			 (*callee == stub->function || *callee == target->detail->block->function);
	if (t->is_complete)
		*callee = target->detail->block->function;
	return t->is_complete;
}

/** Takes @block, and the TIP of its PLT entry if that is for @target; or else goes to @other. */
static void enter_stub(struct translation *t, const struct block *block,
		       const struct target *target, struct label *other)
{
	peek_tip(t, other);
	compare_target(t, target);
	go_to_label(t, X86_NOT_EQUAL, other);
	take_tip(t);
	count_way(t, block, 1);
}

/** The target's frame is open, and gets the entry's instructions. */
static void pass_stub(struct translation *t, const struct block *stub, const struct target *target)
{
	count_way(t, stub, 0);
	if (t->compiled->counts_blocks)
		count_link(t, target, 0);
	take_bias(t, target);
}

static void take_direct_bias(struct translation *t, const struct block *block)
{
	if (!leads_to_file(block, block->next[1]))
		return;
	emit_move_constant(&t->code, RAX, bias_of_target(t->graph, block, 0));
	emit_add(&t->code, BIAS, RAX);
}

static void open_direct_call(struct translation *t, const struct block *block,
			     const struct block *callee)
{
	emit_push(&t->code, BIAS);
	if (!inline_open_call(t, block, callee))
		open_known_call(t, block, callee);
}

void translate_call(struct translation *t, const struct block *block)
{
	struct target bound;
	exit_unless_room(t, block);
	if (find_binding(t, block, &bound)) {
		struct label other = { .count = 0 };
		const struct block *next = TAKE(t->next);
		enter_stub(t, block, &bound, &other);
		open_direct_call(t, block, bound.detail->block);
		pass_stub(t, block->next[1], &bound);
		call_block(t, block, bound.detail->block);
		place_label(t, &other);
		t->next = next;
	}
	exit_unless_certain(t, block);
	if (is_local_call(block, block->next[1])) {
		test_lazy(t);
		exit_if(t, X86_NOT_EQUAL, block);
	}
	count_way(t, block, is_counted(block, block->next[1]));
	open_direct_call(t, block, block->next[1]);
	take_direct_bias(t, block);
	call_block(t, block, block->next[1]);
}

void translate_tail_jump(struct translation *t, const struct block *block)
{
	struct target bound;
	struct label other = { .count = 0 };
	const struct block *callee = block->next[1];
	if (find_binding(t, block, &bound)) {
		check_tail_call(t, block, &other);
		enter_stub(t, block, &bound, &other);
		open_tail_call(t, block, bound.detail->block);
		pass_stub(t, callee, &bound);
		add_fixup(t, emit_branch(&t->code, X86_ALWAYS), bound.detail->block, false);
	} else if (is_plain_tail_call(t->compiled, block, callee)) {
		exit_unless_certain(t, block);
		check_tail_call(t, block, &other);
		count_way(t, block, 1);
		open_tail_call(t, block, callee);
		take_direct_bias(t, block);
		add_fixup(t, emit_branch(&t->code, X86_ALWAYS), callee, false);
	}
	place_label(t, &other);
	name_block(t, block);
	translate_jump_by(t, offsetof(struct run, helpers.tail_jump));
}

static bool is_tail_call(const struct block *block, const struct target *target)
{
	return block->shortcut == SHORTCUT_INDIRECT_JUMP &&
	       !stays_in_function(block, target->detail->block);
}

/** Takes the indirect branch of @block if it is to @target, and otherwise goes on. */
static void try_target(struct translation *t, const struct block *block,
		       const struct target *target)
{
	const struct block *to = target->detail->block;
	bool is_call = block->shortcut == SHORTCUT_INDIRECT_CALL;
	compare_target(t, target);
	uint8_t *other = emit_branch(&t->code, X86_NOT_EQUAL);
	count_link(t, target, is_call ? is_counted(block, to) : is_tail_call(block, target));
	count_way(t, block, 0);
	if (is_call) {
		emit_push(&t->code, BIAS);
		open_known_call(t, block, to);
	} else if (is_tail_call(block, target)) {
		open_tail_call(t, block, to);
	}
	take_bias(t, target);
	if (is_call)
		call_block(t, block, to);
	else
		add_fixup(t, emit_branch(&t->code, X86_ALWAYS), to, false);
	patch_branch(other, t->code);
}

/** Only the offset in its page is the same wherever a target is mapped. */
static uint32_t bucket_of(const struct target *target, unsigned bits)
{
	return target->link->page_offset * HASH_FACTOR >> (32 - bits);
}

/** One jump through a table, which the host predicts as the program's own was. */
static void try_by_table(struct translation *t, const struct block *block,
			 const struct target *targets, size_t count, struct label *other)
{
	unsigned bits = 2 + (unsigned)(63 - __builtin_clzl(count));
	emit_move(&t->code, RAX, RSI);
	emit_and_low_half(&t->code, RAX, PAGE_BYTES - 1);
	emit_multiply_low_half(&t->code, RAX, HASH_FACTOR);
	emit_shift_right(&t->code, RAX, 32 - bits);
	emit_lea_rip(&t->code, RDX, (uintptr_t)t->code);
	uint8_t *to_table = t->code - sizeof(uint32_t);
	emit_load_indexed_low_half(&t->code, RAX, RDX, RAX);
	emit_add(&t->code, RAX, RDX);
	emit_jump_register(&t->code, RAX);
	emit_invalid(&t->code);

	uint8_t *table = t->code;
	patch_branch(to_table, table);
	t->code += sizeof(uint32_t) << bits;
	const uint8_t *empty = t->code;
	go_to_label(t, X86_ALWAYS, other);
	for (uint32_t bucket = 0; bucket < 1u << bits; bucket++) {
		const uint8_t *start = t->code;
		for (size_t i = 0; i < count; i++)
			if (bucket_of(&targets[i], bits) == bucket)
				try_target(t, block, &targets[i]);
		store_u32(table + bucket * sizeof(uint32_t),
			  (uint32_t)((t->code == start ? empty : start) - table));
		if (t->code != start)
			go_to_label(t, X86_ALWAYS, other);
	}
}

/** The token is taken before its target is known, and put back if that needs the helper. */
static void try_targets(struct translation *t, const struct block *block,
			const struct target *targets, size_t count)
{
	struct label untaken = { .count = 0 }, taken = { .count = 0 };
	const struct block *next = TAKE(t->next);
	uint64_t rest = 0;
	bool has_tail_call = false, has_local_call = false;
	for (size_t i = 0; i < count; i++) {
		rest += targets[i].count;
		has_tail_call |= is_tail_call(block, &targets[i]);
		has_local_call |= block->shortcut == SHORTCUT_INDIRECT_CALL &&
				  is_local_call(block, targets[i].detail->block);
	}
	if (has_tail_call)
		check_tail_call(t, block, &untaken);
	if (has_local_call) {
		test_lazy(t);
		go_to_label(t, X86_NOT_EQUAL, &untaken);
	}
	peek_tip(t, &untaken);
	take_tip(t);
	// A target that has most of what is left is worth a comparison of its own.
	for (; count && (count <= MAX_COMPARED_TARGETS || targets->count > rest - rest / 4);
	     count--) {
		rest -= targets->count;
		try_target(t, block, targets++);
	}
	if (count)
		try_by_table(t, block, targets, count, &taken);
	place_label(t, &taken);
	emit_load(&t->code, RAX, FIELD(walk.token));
	emit_add_constant(&t->code, RAX, -(int32_t)sizeof(struct token));
	emit_store(&t->code, FIELD(walk.token), RAX);
	place_label(t, &untaken);
	t->next = next;
}

void translate_indirect(struct translation *t, const struct block *block)
{
	struct target targets[MAX_TARGETS];
	size_t target_count =
		block->flags & BLOCK_STUB ? 0 : list_targets(t, block, targets, MAX_TARGETS);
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
