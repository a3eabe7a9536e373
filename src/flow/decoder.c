// The plain path: one block or one token at a time. Intel SDM volume 3, "Intel Processor Trace",
// sections 4.1 and 4.2.
#include "flow/decoder.h"

#include "packet/hint.h"

#define MAX_SPIN_BLOCKS 256
#define MAX_CALLS_BEFORE (1u << 20) // more than the recorder ever has between two packets

enum progress {
	ADVANCED,
	NEEDS_BYTES
};

static bool at_token(const struct decoder *d)
{
	return d->position == d->token->position;
}

static uint64_t take_token(struct decoder *d)
{
	d->silent_steps = 0;
	return d->token++->value;
}

static bool take_outcome(struct decoder *d)
{
	d->silent_steps = 0;
	return d->workspace->outcomes[d->position++];
}

/** Takes the next token if it says nothing about the flow itself. */
static bool take_aside(struct decoder *d)
{
	if (d->token->kind == TOKEN_TIME)
		d->time_ns = d->clock(d->clock_context, take_token(d));
	else if (d->token->kind != TOKEN_HINT || d->state == DECODER_SEEKING)
		return false;
	else if (hint_kind(d->token->value) == HINT_CALLS_BEFORE)
		d->calls_before = hint_value(take_token(d)) % MAX_CALLS_BEFORE;
	else
		d->listener->hinted(d->context, take_token(d));
	return true;
}

static enum progress lose(struct decoder *d, enum gap_kind kind)
{
	if (!d->in_gap)
		d->listener->lost(d->context, kind);
	d->in_gap = true;
	d->underflow_kind = kind;
	d->state = DECODER_SEEKING;
	d->resume_vaddr = d->return_depth = d->calls_before = 0;
	return ADVANCED;
}

/** The next token does not fit. It may itself be the news of a loss. */
static enum progress lose_at_token(struct decoder *d)
{
	switch (d->token->kind) {
	case TOKEN_OVERFLOW:
		return lose(d, GAP_OVERFLOW);
	case TOKEN_DAMAGE:
		return lose(d, GAP_BAD_PACKET);
	case TOKEN_NOT_64_BIT:
		return lose(d, GAP_NOT_64_BIT);
	default:
		return lose(d, GAP_MISMATCH);
	}
}

static enum progress arrive(struct decoder *d, struct place place, struct move move)
{
	d->place = place;
	d->state = DECODER_RUNNING;
	move.to = place.block;
	d->listener->moved(d->context, &move);
	return ADVANCED;
}

static void enter_view(struct decoder *d, uint64_t time_ns)
{
	if (graph_enter_view(d->graph, &d->view, time_ns))
		for (size_t i = 0; i < RETURN_STACK_ENTRIES; i++)
			d->returns[i].call = NULL;
}

/** Goes on at @vaddr, with the code as of the latest timestamp. */
static enum progress divert(struct decoder *d, uint64_t vaddr)
{
	enter_view(d, d->time_ns);
	d->in_gap = false;
	return arrive(d, graph_find(d->graph, &d->view, vaddr),
		      (struct move){ MOVE_DIVERT, .vaddr = vaddr, .return_vaddr = d->resume_vaddr,
				     .after_far = d->after_far, .link = NO_LINK });
}

static enum progress leave_off(struct decoder *d, enum decoder_state state, uint64_t resume_vaddr,
			       bool after_far)
{
	d->state = state;
	d->resume_vaddr = resume_vaddr;
	d->after_far = after_far;
	return ADVANCED;
}

/** No return is compressed against a call from before a PSB, so earlier gaps no longer matter. */
static void note_psb(struct decoder *d)
{
	d->saw_psb = true;
	d->underflow_kind = GAP_MISMATCH;
}

/** Takes one token while the flow stands still. Outcomes mean nothing then. */
static enum progress step_standing(struct decoder *d)
{
	if (d->state != DECODER_INTERRUPTED)
		d->position = d->token->position;
	if (take_aside(d))
		return ADVANCED;

	switch (d->token->kind) {
	case TOKEN_END:
		return NEEDS_BYTES;
	case TOKEN_SYNC:
		note_psb(d);
		FALLTHROUGH;
	case TOKEN_ENABLE:
		if (d->state == DECODER_INTERRUPTED)
			return lose_at_token(d);
		return divert(d, take_token(d));
	case TOKEN_SYNC_OFF:
		note_psb(d);
		FALLTHROUGH;
	case TOKEN_DISABLE:
		take_token(d);
		d->state = DECODER_OFF;
		return ADVANCED;
	case TOKEN_TIP:
		if (d->state == DECODER_INTERRUPTED)
			return divert(d, take_token(d));
		FALLTHROUGH;
	case TOKEN_INTERRUPT:
	case TOKEN_HINT:
		if (d->state != DECODER_SEEKING)
			lose_at_token(d);
		break;
	default:
		lose_at_token(d);
	}
	take_token(d);
	return ADVANCED;
}

static void report_ran(struct decoder *d, bool taken)
{
	d->listener->ran(d->context, d->place, d->place.block->instructions, taken);
}

static void push_return(struct decoder *d, uint64_t vaddr)
{
	__auto_type entry = &d->returns[d->return_depth++ % RETURN_STACK_ENTRIES];
	entry->call = d->place.block;
	entry->vaddr = vaddr;
}

/** Moves along a direct branch, or past one, and lets fast walks do the same from now on. */
static enum progress go_directly(struct decoder *d, unsigned way, struct move move)
{
	struct place to = { d->place.block->next[way], d->place.bias };
	if (!to.block) {
		to = graph_find(d->graph, &d->view, move.vaddr);
		graph_connect(d->graph, d->place, way, to);
	}
	move.link = NO_LINK;
	return arrive(d, to, move);
}

/** Ends the block with a branch that the next token, a DISABLE, belongs to. */
static enum progress disable_by_branch(struct decoder *d, uint64_t next_vaddr, bool far)
{
	if (d->token->kind != TOKEN_DISABLE || !at_token(d))
		return lose_at_token(d);
	report_ran(d, true);
	uint64_t target = take_token(d);
	return leave_off(d, DECODER_OFF, far || !target ? next_vaddr : target, far);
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
	if (at_token(d) && d->token->kind == TOKEN_DISABLE && d->token->value == target)
		return disable_by_branch(d, next, false);
	if (is_in_silent_cycle(d))
		return lose(d, GAP_MISMATCH);
	report_ran(d, false);
	if (is_call)
		push_return(d, next);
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
	if (at_token(d))
		return disable_by_branch(d, next, false);
	bool taken = take_outcome(d);
	report_ran(d, taken);
	return go_directly(d, taken, (struct move){ MOVE_JUMP, .vaddr = taken ? target : next });
}

/** The TIP may have been deferred past later outcomes, so its position does not matter. */
static enum progress run_indirect(struct decoder *d, enum x86_class class, uint64_t next)
{
	while (take_aside(d))
		;
	if (d->token->kind == TOKEN_END)
		return NEEDS_BYTES;
	if (d->token->kind != TOKEN_TIP)
		return disable_by_branch(d, next, class == X86_FAR);

	report_ran(d, false);
	if (class == X86_FAR) {
		leave_off(d, DECODER_RUNNING, next, true);
		return divert(d, take_token(d));
	}
	struct move move = { class == X86_CALL_INDIRECT ? MOVE_CALL : MOVE_INDIRECT_JUMP,
			     .vaddr = take_token(d), .return_vaddr = next };
	if (move.kind == MOVE_CALL)
		push_return(d, next);
	struct place to =
		graph_find_target(d->graph, &d->view, d->place.block, move.vaddr, &move.link);
	return arrive(d, to, move);
}

/** A return is never deferred: it has a TIP exactly when one stands at the position. */
static enum progress run_return(struct decoder *d, uint64_t next)
{
	bool compressed = !at_token(d);
	if (!compressed && d->token->kind != TOKEN_TIP)
		return disable_by_branch(d, next, false);
	if (compressed && !d->return_depth)
		return lose(d, d->underflow_kind);
	if (compressed && !take_outcome(d))
		return lose(d, GAP_MISMATCH);

	report_ran(d, false);
	__auto_type entry = &d->returns[(d->return_depth - 1) % RETURN_STACK_ENTRIES];
	uint64_t vaddr = compressed ? entry->vaddr : take_token(d);
	struct place to = graph_find(d->graph, &d->view, vaddr);
	if (d->return_depth && entry->call && entry->vaddr == vaddr) {
		uint64_t bias = vaddr - block_detail(d->graph, entry->call)->end;
		graph_connect(d->graph, (struct place){ entry->call, bias }, 0, to);
	}
	d->return_depth -= d->return_depth > 0;
	return arrive(d, to, (struct move){ MOVE_RETURN, .vaddr = vaddr, .link = NO_LINK });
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
		return run_return(d, next);
	case BLOCK_NO_CODE:
		return lose(d, GAP_MISSING_CODE);
	default:
		return run_indirect(d, detail->class, next);
	}
}

/** Tells whether direct jumps alone lead from the interrupted instruction back to it. */
static bool is_spinning(struct decoder *d, uint64_t vaddr)
{
	struct place place = d->place;
	for (int steps = 0; steps < MAX_SPIN_BLOCKS; steps++) {
		const struct block_detail *detail = block_detail(d->graph, place.block);
		if (detail->class != X86_PLAIN && detail->class != X86_JUMP)
			return false;
		place = graph_find(d->graph, &d->view,
				   place.bias + detail->end +
					   (uint64_t)(int64_t)detail->displacement);
		if (place_count_before(d->graph, place, vaddr) >= 0)
			return true;
	}
	return false;
}

static enum progress step_running(struct decoder *d)
{
	if (!at_token(d) || d->token->kind == TOKEN_TIP || d->token->kind == TOKEN_DISABLE)
		return run_block(d);
	if (take_aside(d))
		return ADVANCED;
	if (d->token->kind == TOKEN_END)
		return NEEDS_BYTES;
	if (d->token->kind != TOKEN_INTERRUPT && d->token->kind != TOKEN_SYNC)
		return lose_at_token(d);

	// The token names an instruction: in this block, or in one that direct branches lead to.
	int before = d->calls_before ? -1 : place_count_before(d->graph, d->place, d->token->value);
	if (before < 0)
		return run_block(d);
	if (d->token->kind == TOKEN_SYNC) {
		note_psb(d);
		take_token(d);
		return ADVANCED;
	}
	if (before > 0)
		d->listener->ran(d->context, d->place, (unsigned)before, false);
	if (is_spinning(d, d->token->value))
		d->listener->spun(d->context);
	return leave_off(d, DECODER_INTERRUPTED, take_token(d), false);
}

static void walk(struct decoder *d)
{
	for (enum progress progress = ADVANCED; progress == ADVANCED && !d->graph->failed;) {
		if (d->state == DECODER_RUNNING && d->listener->walk_fast) {
			uint32_t position = d->position;
			const struct token *token = d->token;
			d->listener->walk_fast(d->context, d);
			if (position != d->position || token != d->token)
				d->silent_steps = 0;
		}
		progress = d->state == DECODER_RUNNING ? step_running(d) : step_standing(d);
	}
}

static void decode_window(struct decoder *d, size_t size)
{
	struct workspace *workspace = d->workspace;
	struct batch batch = { workspace->outcomes, workspace->tokens, d->waiting_count, 0 };
	memcpy(batch.outcomes, d->waiting, d->waiting_count);
	size_t used = tokenise(&d->tokeniser, workspace->window, size, &batch);
	d->unparsed_count = (uint32_t)(size - used);
	memcpy(d->unparsed, workspace->window + used, size - used);

	batch.tokens[batch.token_count] = (struct token){ 0, batch.outcome_count, TOKEN_END };
	d->token = batch.tokens;
	d->position = 0;
	walk(d);

	// Outcomes are left over when an indirect branch still waits for its deferred TIP.
	d->waiting_count = batch.outcome_count - d->position;
	if (d->waiting_count > MAX_WAITING_OUTCOMES) {
		d->waiting_count = 0;
		lose(d, GAP_MISMATCH);
	}
	memcpy(d->waiting, batch.outcomes + d->position, d->waiting_count);
}

void decoder_feed(struct decoder *d, const uint8_t *bytes, size_t size)
{
	enter_view(d, d->view.time_ns);
	while (size) {
		size_t fresh = MIN(size, WINDOW_BYTES - d->unparsed_count);
		memcpy(d->workspace->window, d->unparsed, d->unparsed_count);
		memcpy(d->workspace->window + d->unparsed_count, bytes, fresh);
		decode_window(d, d->unparsed_count + fresh);
		bytes += fresh;
		size -= fresh;
	}
}

void decoder_skip(struct decoder *d)
{
	d->unparsed_count = d->waiting_count = 0;
	tokeniser_lose_sync(&d->tokeniser);
	lose(d, GAP_LOST);
}

bool decoder_is_midway(const struct decoder *d)
{
	return d->state == DECODER_RUNNING || d->state == DECODER_INTERRUPTED ||
	       (d->unparsed_count && d->tokeniser.synchronised);
}
