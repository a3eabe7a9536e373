// The plain path while the flow runs: one block, or one token, at a time.
#include "flow/step.h"
#include "packet/errata.h"
#include "packet/hint.h"

#define MAX_SPIN_BLOCKS 256

static bool take_outcome(struct decoder *d)
{
	d->silent_steps = 0;
	return d->workspace->outcomes[d->position++];
}

static void report_ran(struct decoder *d, enum way way)
{
	d->listener->ran(d->context, d->place, d->place.block->instructions, way);
}

static enum progress leave_off(struct decoder *d, enum decoder_state state, struct departure left)
{
	decoder_report_spent(d);
	d->state = state;
	d->left = left;
	return ADVANCED;
}

static enum progress arrive(struct decoder *d, struct place place, struct move move)
{
	decoder_report_spent(d);
	d->place = place;
	move.to = place.block;
	d->listener->moved(d->context, &move);
	if (likely(!(place.block->flags & BLOCK_SWITCH)))
		return ADVANCED;
	d->target = move.vaddr;
	return leave_off(d, DECODER_SWITCHING, (struct departure){ move.vaddr, LEFT_INTERRUPTED });
}

/** Moves along a direct branch, or past one, and lets fast walks do the same from now on. */
static enum progress go_directly(struct decoder *d, unsigned way, struct move move)
{
	struct place to = { d->place.block->next[way], d->place.bias };
	if (!to.block) {
		to = graph_find(d->graph, &d->view, move.vaddr);
		graph_connect(d->graph, &d->view, d->place, way, to);
	} else if (way) {
		to.bias = bias_of_target(d->graph, d->place.block, to.bias);
	}
	move.link = NO_LINK;
	return arrive(d, to, move);
}

/** Stops tracing at a near branch, by the next token. The branch has been reported. */
static enum progress leave_by_branch(struct decoder *d, struct move move)
{
	take_token(d);
	move.link = NO_LINK;
	move.ends_trace = true;
	arrive(d, graph_find(d->graph, &d->view, move.vaddr), move);
	return leave_off(d, DECODER_OFF, (struct departure){ move.vaddr, LEFT_BY_BRANCH });
}

/** Ends the block with a far branch, or the like, that the next token is for. */
static enum progress leave_by_far(struct decoder *d, uint64_t next)
{
	report_ran(d, WAY_NOT_TAKEN);
	bool disables = d->token->kind == TOKEN_DISABLE;
	d->target = take_token(d);
	leave_off(d, disables ? DECODER_OFF : DECODER_DIVERTING,
		  (struct departure){ next, LEFT_BY_FAR });
	report_departure(d, disables);
	return ADVANCED;
}

/** The block's branch has found the wrong token. Any later address shows that the block ran. */
static enum progress lose_at_branch(struct decoder *d)
{
	if (d->token->kind == TOKEN_TIP || d->token->kind == TOKEN_INTERRUPT)
		report_ran(d, WAY_UNKNOWN);
	return lose_at_token(d);
}

static bool at_disable(const struct decoder *d)
{
	return at_token(d) && d->token->kind == TOKEN_DISABLE;
}

/** Brent's method: the mark moves on after each power of two of steps. */
static bool is_in_silent_cycle(struct decoder *d)
{
	if (d->silent_steps && d->silent_mark == d->place.block)
		return true;
	d->silent_steps++;
	if (!(d->silent_steps & (d->silent_steps - 1)))
		d->silent_mark = d->place.block;
	return false;
}

static enum progress run_silent(struct decoder *d, bool is_call, uint64_t next, uint64_t target)
{
	if (is_in_silent_cycle(d))
		return lose(d, GAP_MISMATCH);
	report_ran(d, WAY_NOT_TAKEN);
	if (is_call)
		returns_push(&d->returns, d->place.block, next);
	if (is_call && d->calls_before) {
		d->calls_before--;
		d->silent_steps = 0;
	}
	return go_directly(d, 1,
			   (struct move){ is_call ? MOVE_CALL : MOVE_JUMP, .vaddr = target,
					  .return_vaddr = next });
}

static enum progress run_conditional(struct decoder *d, uint64_t next, uint64_t target)
{
	if (at_disable(d)) {
		uint64_t to = d->token->value;
		report_ran(d, to == target ? WAY_TAKEN : to == next ? WAY_NOT_TAKEN : WAY_UNKNOWN);
		return leave_by_branch(d, (struct move){ MOVE_JUMP, .vaddr = to });
	}
	if (at_token(d))
		return lose_at_branch(d);
	bool taken = take_outcome(d);
	report_ran(d, taken);
	return go_directly(d, taken, (struct move){ MOVE_JUMP, .vaddr = taken ? target : next });
}

/** The TIP may have been deferred past later outcomes, so it need not stand here. */
static enum progress run_indirect(struct decoder *d, enum x86_class class, uint64_t next)
{
	do {
		if (is_token_too_late(d))
			return lose(d, GAP_MISMATCH);
	} while (take_aside(d));
	if (d->token->kind == TOKEN_END)
		return NEEDS_BYTES;
	bool disables = d->token->kind == TOKEN_DISABLE;
	if (d->token->kind != TOKEN_TIP && !disables)
		return lose_at_branch(d);
	if (class == X86_FAR)
		return leave_by_far(d, next);
	if (!d->is_in_view) // the TIP has come after hints
		decoder_enter_view(d, d->view.time_ns);

	report_ran(d, WAY_NOT_TAKEN);
	struct move move = { class == X86_CALL_INDIRECT ? MOVE_CALL : MOVE_INDIRECT_JUMP,
			     .vaddr = d->token->value, .return_vaddr = next };
	if (disables)
		return leave_by_branch(d, move);
	take_token(d);
	if (move.kind == MOVE_CALL)
		returns_push(&d->returns, d->place.block, next);
	struct place to = graph_find_target(d->graph, &d->view, d->place, move.vaddr, &move.link);
	return arrive(d, to, move);
}

static struct place find_return_site(struct decoder *d, const struct noted_call *call,
				     uint64_t vaddr)
{
	if (!call->block || call->return_vaddr != vaddr)
		return graph_find(d->graph, &d->view, vaddr);
	if (call->block->next[0])
		return (struct place){ call->block->next[0], vaddr - call->block->end };
	struct place to = graph_find(d->graph, &d->view, vaddr);
	uint64_t bias = vaddr - block_detail(d->graph, call->block)->end;
	graph_connect(d->graph, &d->view, (struct place){ call->block, bias }, 0, to);
	return to;
}

/** A return is never deferred: it has a TIP exactly when one stands at the position. */
static enum progress run_return(struct decoder *d)
{
	bool compressed = !at_token(d);
	if (!compressed && d->token->kind != TOKEN_TIP && !at_disable(d))
		return lose_at_branch(d);
	if (compressed && !d->workspace->outcomes[d->position])
		return lose(d, GAP_MISMATCH);
	report_ran(d, WAY_NOT_TAKEN);
	if (at_disable(d))
		return leave_by_branch(d, (struct move){ MOVE_RETURN, .vaddr = d->token->value });
	if (compressed && !d->returns.count)
		return lose_return(d);

	const struct noted_call *call = returns_top(&d->returns);
	uint64_t vaddr = compressed && take_outcome(d) ? call->return_vaddr : take_token(d);
	struct place to = find_return_site(d, call, vaddr);
	returns_pop(&d->returns);
	return arrive(d, to, (struct move){ MOVE_RETURN, .vaddr = vaddr, .link = NO_LINK });
}

/** A write to CR3 has a PIP, or stops tracing if that is filtered by CR3. */
static enum progress run_paging(struct decoder *d, uint64_t next)
{
	if (at_disable(d))
		return leave_by_far(d, next);
	if (at_token(d) && d->token->kind == TOKEN_PAGING)
		take_aside(d);
	return run_silent(d, false, next, next);
}

static enum progress run_block(struct decoder *d)
{
	const struct block_detail *detail = block_detail(d->graph, d->place.block);
	uint64_t next = d->place.bias + detail->end;
	uint64_t target = next + (uint64_t)(int64_t)detail->displacement;
	switch (detail->class) {
	case X86_PLAIN:
	case X86_JUMP:
	case X86_CALL:
		return run_silent(d, detail->class == X86_CALL, next, target);
	case X86_CONDITIONAL:
		return run_conditional(d, next, target);
	case X86_RETURN:
		return run_return(d);
	case BLOCK_WRITES_CR3:
		return run_paging(d, next);
	case BLOCK_NO_CODE:
		return lose(d, GAP_MISSING_CODE);
	default:
		return run_indirect(d, detail->class, next);
	}
}

/** Runs the block, or only up to a direct branch in it that the next token, a DISABLE, is for. */
static enum progress run_to_disable(struct decoder *d)
{
	// The packet should name the target, but on some CPUs only the filter can tell (SKL014).
	uint64_t named = d->token->value;
	if (!named && !d->host.leaves_out)
		return run_block(d);
	struct block_cursor cursor = block_first(d->graph, d->place.block);
	for (unsigned count = 1; count <= d->place.block->instructions; count++) {
		uint64_t vaddr = d->place.bias + cursor.offset;
		struct x86_insn insn = block_advance(&cursor);
		uint64_t target = x86_target(&insn, vaddr);
		if ((insn.class != X86_JUMP && insn.class != X86_CALL) ||
		    (named ? target != named : !d->host.leaves_out(d->host_context, d, target)))
			continue;
		d->listener->ran(d->context, d->place, count, WAY_NOT_TAKEN);
		return leave_by_branch(
			d, (struct move){ insn.class == X86_CALL ? MOVE_CALL : MOVE_JUMP,
					  .vaddr = target, .return_vaddr = vaddr + insn.length });
	}
	return run_block(d);
}

static bool is_silent(const struct block_detail *detail, bool with_calls)
{
	return detail->class == X86_PLAIN || detail->class == X86_JUMP ||
	       detail->class == BLOCK_WRITES_CR3 || (with_calls && detail->class == X86_CALL);
}

/** Tells whether direct branches alone lead from the end of the block to @vaddr. */
static bool leads_silently_to(struct decoder *d, uint64_t vaddr, bool with_calls)
{
	struct place place = d->place;
	for (int steps = 0; steps < MAX_SPIN_BLOCKS; steps++) {
		const struct block_detail *detail = block_detail(d->graph, place.block);
		if (!is_silent(detail, with_calls))
			return false;
		place = graph_find(d->graph, &d->view,
				   place.bias + detail->end +
					   (uint64_t)(int64_t)detail->displacement);
		if (place_count_before(d->graph, place, vaddr) >= 0)
			return true;
	}
	return false;
}

static bool has_erratum(const struct decoder *d, enum erratum erratum)
{
	return d->tokeniser.context.errata & erratum;
}

/** Tells whether the FUP is at a VM entry, which did run if a TIP.PGD follows (SKD022). */
static bool is_fup_of_vm_entry(const struct decoder *d, int before)
{
	if (!has_erratum(d, ERRATUM_SKD022) || before + 1 != d->place.block->instructions)
		return false;
	struct block_cursor cursor = block_first(d->graph, d->place.block);
	struct x86_insn insn = block_advance(&cursor);
	while (before--)
		insn = block_advance(&cursor);
	return x86_enters_guest(&insn);
}

static enum progress interrupt(struct decoder *d, int before)
{
	const struct token *next = d->token + 1;
	if (next->kind == TOKEN_END && next->position == d->position &&
	    is_fup_of_vm_entry(d, before))
		return NEEDS_BYTES;
	if (next->kind == TOKEN_DISABLE && is_fup_of_vm_entry(d, before)) {
		take_token(d);
		return ADVANCED;
	}
	if (before > 0)
		d->listener->ran(d->context, d->place, (unsigned)before, WAY_NOT_TAKEN);
	if (leads_silently_to(d, d->token->value, false))
		d->listener->spun(d->context);
	bool by_abort = d->token->kind == TOKEN_ABORT;
	return leave_off(d, DECODER_INTERRUPTED,
			 (struct departure){ take_token(d), LEFT_INTERRUPTED, by_abort });
}

/** The token names an instruction: in this block, or in one that direct branches lead to. */
static enum progress run_to_instruction(struct decoder *d)
{
	enum token_kind kind = d->token->kind;
	int before = d->calls_before ? -1 : place_count_before(d->graph, d->place, d->token->value);
	if (before < 0 && kind == TOKEN_ABORT && has_erratum(d, ERRATUM_BDM64) &&
	    !leads_silently_to(d, d->token->value, true))
		before = 0;
	if (before < 0)
		return run_block(d);
	if (kind == TOKEN_INTERRUPT || kind == TOKEN_ABORT)
		return interrupt(d, before);

	uint64_t vaddr = take_token(d);
	if (d->note.type != PACKET_INVALID && before > 0) {
		d->listener->ran(d->context, d->place, (unsigned)before, WAY_NOT_TAKEN);
		d->place = graph_find(d->graph, &d->view, vaddr);
	}
	if (d->listener->noted)
		report_note(d, vaddr, true);
	if (kind == TOKEN_SYNC)
		note_psb(d);
	return d->next_mode == d->view.mode ? ADVANCED : lose(d, GAP_MISMATCH);
}

/** The token is a HINT_DIRECT_BRANCH, whose time must not be read before that branch. */
static enum progress run_to_direct_branch(struct decoder *d)
{
	const struct block_detail *detail = block_detail(d->graph, d->place.block);
	uint64_t vaddr = hint_vaddr(d->token->value);
	int last = d->place.block->instructions - 1;
	bool is_call = detail->class == X86_CALL &&
		       vaddr == d->place.bias + detail->end - detail->last_length;
	int before = is_call ? last : place_count_before(d->graph, d->place, vaddr);
	if (before >= 0)
		take_token(d);
	// After a jump within the block, the next token may still cut the block short.
	bool runs = before < 0 || (before == last && is_silent(detail, true));
	return runs ? run_block(d) : ADVANCED;
}

/** The token is a HINT_PLACE. It shows that the direct branches on the way there have run. */
static enum progress run_to_place(struct decoder *d)
{
	if (is_silent(block_detail(d->graph, d->place.block), true) &&
	    (d->calls_before ||
	     place_count_before(d->graph, d->place, hint_value(d->token->value)) < 0))
		return run_block(d);
	if (leads_silently_to(d, hint_value(d->token->value), false))
		d->listener->spun(d->context);
	take_aside(d);
	return ADVANCED;
}

enum progress step_running(struct decoder *d)
{
	if (!at_token(d))
		return run_block(d);
	switch (d->token->kind) {
	case TOKEN_END:
		return NEEDS_BYTES;
	case TOKEN_TIP:
		return run_block(d);
	case TOKEN_DISABLE:
		return run_to_disable(d);
	case TOKEN_INTERRUPT:
	case TOKEN_ABORT:
	case TOKEN_REACHED:
	case TOKEN_SYNC:
		return run_to_instruction(d);
	case TOKEN_PAGING:
		if (is_silent(block_detail(d->graph, d->place.block), true))
			return run_block(d);
		FALLTHROUGH;
	default:
		if (d->token->kind == TOKEN_HINT &&
		    hint_kind(d->token->value) == HINT_DIRECT_BRANCH)
			return run_to_direct_branch(d);
		if (d->token->kind == TOKEN_HINT && hint_kind(d->token->value) == HINT_PLACE)
			return run_to_place(d);
		return take_aside(d) ? ADVANCED : lose_at_token(d);
	}
}
