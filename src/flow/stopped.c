// The plain path while the flow stands still: gaps, and the ways in which tracing goes on.
#include "flow/step.h"
#include "packet/hint.h"

static enum x86_mode mode_of(uint64_t bits)
{
	return bits & MODE_EXEC_64_BIT ? X86_MODE_64 : bits ? X86_MODE_32 : X86_MODE_16;
}

static void take_hint_of_time(struct decoder *d, uint64_t payload)
{
	if (!d->listener->reached || !d->view.space)
		return;
	if (hint_kind(payload) != HINT_PLACE) {
		d->listener->timed(d->context, payload);
		return;
	}
	decoder_read_clock(d);
	d->listener->reached(d->context, graph_locate(d->graph, &d->view, hint_value(payload)));
}

static void take_hint(struct decoder *d)
{
	uint64_t payload = take_token(d);
	enum hint_kind kind = hint_kind(payload);
	if (d->state == DECODER_SEEKING || !d->context)
		return;
	d->keeps_time &= kind != HINT_RESTART;
	if (kind == HINT_IDLE)
		decoder_report_spent(d);
	if (kind == HINT_CALLS_BEFORE)
		d->calls_before = hint_value(payload) % MAX_CALLS_BEFORE;
	else if (hint_is_of_time(kind))
		take_hint_of_time(d, payload);
	else if (kind != HINT_DIRECT_BRANCH)
		d->listener->hinted(d->context, payload);
}

void report_note(struct decoder *d, uint64_t vaddr, bool is_exact)
{
	struct packet_note note = { d->note.type, d->note.payload, vaddr, is_exact };
	d->note.type = PACKET_INVALID;
	if (d->state >= DECODER_RUNNING)
		decoder_report_spent(d);
	decoder_read_clock(d);
	if (note.type != PACKET_INVALID && d->context)
		d->listener->noted(d->context, &note);
}

static void take_note(struct decoder *d)
{
	const struct token *token = d->token;
	report_note(d, 0, false); // one whose FUP never came
	d->note = (struct packet_note){ token->packet_type, take_token(d) };
	if (!token->is_bound)
		report_note(d,
			    d->state == DECODER_RUNNING
				    ? d->place.bias + block_detail(d->graph, d->place.block)->start
				    : 0,
			    false);
}

bool take_aside(struct decoder *d)
{
	if (d->token->kind == TOKEN_PAGING || d->token->kind == TOKEN_SPACE)
		d->cr3 = take_token(d);
	else if (d->token->kind == TOKEN_MODE)
		d->next_mode = mode_of(take_token(d));
	else if (d->token->kind == TOKEN_HINT)
		take_hint(d);
	else if (d->token->kind == TOKEN_NOTE)
		take_note(d);
	else
		return false;
	return true;
}

static enum progress enter_gap(struct decoder *d, enum gap_kind kind)
{
	if (d->state >= DECODER_RUNNING)
		decoder_report_spent(d);
	if (!d->in_gap && d->context)
		d->listener->lost(d->context, kind);
	else if (!d->in_gap)
		d->host.lost(d->host_context, kind);
	d->in_gap = true;
	d->keeps_time = false;
	d->underflow_kind = kind;
	d->state = DECODER_SEEKING;
	d->left = (struct departure){ 0, LEFT_UNSEEN };
	d->calls_before = d->returns.count = 0;
	return ADVANCED;
}

enum progress lose(struct decoder *d, enum gap_kind kind)
{
	if (kind == GAP_MISMATCH && d->state >= DECODER_RUNNING && d->place.block)
		d->graph->failed |= !map_count(&d->graph->mismatches, d->place.block->index, 1);
	return enter_gap(d, kind);
}

enum progress lose_return(struct decoder *d)
{
	return enter_gap(d, d->underflow_kind);
}

enum progress lose_at_token(struct decoder *d)
{
	if (d->token->kind == TOKEN_OVERFLOW) {
		// An overflow is counted even within another gap, unless that is an overflow too.
		d->in_gap &= d->underflow_kind == GAP_OVERFLOW;
		return lose(d, GAP_OVERFLOW);
	}
	return lose(d, d->token->kind == TOKEN_DAMAGE ? GAP_BAD_PACKET : GAP_MISMATCH);
}

void note_psb(struct decoder *d)
{
	d->returns.count = 0;
	d->underflow_kind = d->in_gap ? d->underflow_kind : GAP_MISMATCH;
}

void decoder_enter_view(struct decoder *d, uint64_t time_ns)
{
	d->is_in_view = true;
	if (graph_enter_view(d->graph, &d->view, time_ns))
		for (size_t i = 0; i < RETURN_STACK_ENTRIES; i++)
			d->returns.calls[i].block = NULL;
}

/** Goes on at `target`, in the thread and with the code that the host finds for the time. */
static enum progress divert(struct decoder *d)
{
	if (!d->host.enter(d->host_context, d))
		return PAUSED;
	d->view.mode = d->next_mode;
	decoder_enter_view(d, d->time_ns);
	struct place place = graph_find(d->graph, &d->view, d->target);
	d->was_off = false;
	if (d->in_gap && !place.block->instructions) {
		d->state = DECODER_SEEKING;
		return ADVANCED;
	}

	// Code that a filter leaves out may have returned from a call that was traced.
	if (d->left.kind == LEFT_BY_BRANCH && d->returns.count &&
	    returns_top(&d->returns)->return_vaddr == d->target)
		returns_pop(&d->returns);
	d->in_gap = false;
	d->keeps_time = d->tokeniser.timing.is_wall;
	d->place = place;
	d->state = DECODER_RUNNING;
	d->listener->moved(d->context,
			   &(struct move){ MOVE_DIVERT, place.block, d->target, .link = NO_LINK,
					   .left = d->left, .begins_trace = d->begins_trace });
	d->begins_trace = false;
	return ADVANCED;
}

/** Takes the token of where the flow goes on. The time since it stopped is usually nobody's. */
static enum progress start(struct decoder *d, enum decoder_state state)
{
	d->was_off = d->token->kind == TOKEN_ENABLE || d->state == DECODER_OFF || !d->in_gap;
	d->begins_trace = d->token->kind == TOKEN_ENABLE || d->in_gap;
	d->target = take_token(d);
	if (d->keeps_time)
		decoder_report_spent(d);
	decoder_read_clock(d);
	d->reported = d->stamp->spent;
	d->state = state;
	return ADVANCED;
}

static enum progress stay_off(struct decoder *d)
{
	take_token(d);
	d->state = DECODER_OFF;
	return ADVANCED;
}

static enum progress step_stopped(struct decoder *d)
{
	d->position = d->token->position; // outcomes mean nothing now
	// A note needs a thread, which the host finds as for a diversion.
	if (d->token->kind == TOKEN_NOTE) {
		d->stamp = stamp_after(d->stamp,
				       d->position + (size_t)(d->token - d->workspace->tokens) + 1);
		d->target = 0;
		if (!d->host.enter(d->host_context, d))
			return PAUSED;
		decoder_enter_view(d, d->time_ns);
	}
	if (take_aside(d))
		return ADVANCED;
	bool seeking = d->state == DECODER_SEEKING;
	switch (d->token->kind) {
	case TOKEN_END:
		return NEEDS_BYTES;
	case TOKEN_SYNC:
		report_note(d, d->token->value, true);
		note_psb(d);
		return start(d, DECODER_SYNCED);
	case TOKEN_ENABLE:
		return start(d, DECODER_DIVERTING);
	case TOKEN_SYNC_OFF:
		note_psb(d);
		return stay_off(d);
	case TOKEN_DISABLE:
		return stay_off(d);
	case TOKEN_REACHED:
		report_note(d, d->token->value, true);
		return seeking ? start(d, DECODER_SYNCED) : stay_off(d);
	case TOKEN_TIP:
		return seeking ? start(d, DECODER_DIVERTING) : lose_at_token(d);
	case TOKEN_INTERRUPT:
	case TOKEN_ABORT:
		if (seeking)
			break;
		FALLTHROUGH;
	default:
		lose_at_token(d);
	}
	take_token(d);
	return ADVANCED;
}

/** Tells whether the window ends after a few tokens that a TIP.PGE may yet follow. */
static bool may_precede_enable(const struct decoder *d)
{
	const struct token *next = d->token;
	while (next - d->token < MAX_WAITING_TOKENS &&
	       (next->kind == TOKEN_PAGING || next->kind == TOKEN_MODE))
		next++;
	return next->kind == TOKEN_END && next->position == d->position;
}

/** Some CPUs name an address although tracing is off (BDM70, APL12), which what follows shows. */
static enum progress step_synced(struct decoder *d)
{
	enum token_kind kind = at_token(d) ? d->token->kind : TOKEN_TIP;
	if (may_precede_enable(d))
		return NEEDS_BYTES;
	if (kind >= TOKEN_SPACE || kind == TOKEN_PAGING) {
		const struct token *next = d->token;
		while (next->kind >= TOKEN_SPACE || next->kind == TOKEN_PAGING)
			next++;
		kind = next->position == d->position ? next->kind : TOKEN_TIP;
	}
	bool has_flow = config_traces_branches(&d->tokeniser.timing.config);
	d->state = kind == TOKEN_ENABLE || kind == TOKEN_SYNC_OFF || !has_flow ? DECODER_OFF
									       : DECODER_DIVERTING;
	return ADVANCED;
}

static enum progress step_interrupted(struct decoder *d)
{
	if (is_token_too_late(d))
		return lose(d, GAP_MISMATCH);
	if (take_aside(d))
		return ADVANCED;
	if (d->token->kind == TOKEN_END)
		return NEEDS_BYTES;
	if (d->token->kind != TOKEN_TIP && d->token->kind != TOKEN_DISABLE)
		return lose_at_token(d);
	d->state = d->token->kind == TOKEN_TIP ? DECODER_DIVERTING : DECODER_OFF;
	d->target = take_token(d);
	decoder_report_spent(d);
	report_departure(d, d->state == DECODER_OFF);
	return ADVANCED;
}

enum progress step_stopped_flow(struct decoder *d)
{
	switch (d->state) {
	case DECODER_SYNCED:
		return step_synced(d);
	case DECODER_DIVERTING:
	case DECODER_SWITCHING:
		return divert(d);
	case DECODER_INTERRUPTED:
		return step_interrupted(d);
	default:
		return step_stopped(d);
	}
}
