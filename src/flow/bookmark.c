// One list of fields serves both ways.
#include "flow/bookmark.h"

#include "flow/step.h"

#define ANY UINT64_MAX

struct exchange {
	bool writes; // to `words`; or else it reads from `cursor`
	struct words *words;
	struct cursor *cursor;
};

static uint64_t exchange_word(struct exchange *x, uint64_t value, uint64_t most)
{
	if (x->writes) {
		words_put(x->words, value);
		return value;
	}
	value = cursor_u64(x->cursor);
	x->cursor->overrun |= value > most;
	return value > most ? 0 : value;
}

#define EXCHANGE(field, most) ((field) = (__typeof__(field))exchange_word(x, field, most))

static void exchange_spent(struct exchange *x, spent_t *spent, spent_t zero)
{
	spent_t since = *spent - zero;
	since[SPENT_CYCLES] = exchange_word(x, since[SPENT_CYCLES], ANY);
	since[SPENT_TICKS] = exchange_word(x, since[SPENT_TICKS], ANY);
	*spent = zero + since;
}

static void exchange_timing(struct exchange *x, struct timing *timing, spent_t zero)
{
	exchange_spent(x, &timing->spent, zero);
	timing->base_cycles = zero[SPENT_CYCLES] +
			      exchange_word(x, timing->base_cycles - zero[SPENT_CYCLES], ANY);
	timing->cyc_marks = (uint32_t)exchange_word(x, timing->cyc_marks & 1, 1);
	EXCHANGE(timing->tsc, ANY);
	EXCHANGE(timing->base_tsc, ANY);
	EXCHANGE(timing->ticks_per_cycle, ANY);
	EXCHANGE(timing->core_ratio, UINT8_MAX);
	EXCHANGE(timing->packet_tsc, ANY);
	EXCHANGE(timing->crystal_tsc, ANY);
	EXCHANGE(timing->crystal_ticks, ANY);
	EXCHANGE(timing->crystal, UINT32_MAX);
	EXCHANGE(timing->crystal_bits, 31);
	EXCHANGE(timing->may_calibrate, true);
	EXCHANGE(timing->has_tsc, true);
	EXCHANGE(timing->has_cycles, true);
	EXCHANGE(timing->has_fine_time, true);
	EXCHANGE(timing->is_wall, true);
	EXCHANGE(timing->clock_cost_ps, ANY);
	EXCHANGE(timing->discount_ps, ANY);
}

static void exchange_tokeniser(struct exchange *x, struct tokeniser *tokeniser)
{
	EXCHANGE(tokeniser->context.item_bytes, sizeof(uint64_t));
	EXCHANGE(tokeniser->mode, UINT8_MAX);
	EXCHANGE(tokeniser->last_ip, ANY);
	EXCHANGE(tokeniser->synchronised, true);
	EXCHANGE(tokeniser->damage_reported, true);
	EXCHANGE(tokeniser->saw_psb, true);
	EXCHANGE(tokeniser->in_psb, true);
	EXCHANGE(tokeniser->fup_kind, TOKEN_SYNC);
	if (tokeniser->in_psb && EXCHANGE(tokeniser->has_psb_ip, true))
		EXCHANGE(tokeniser->psb_ip, ANY);
}

static void exchange_leftovers(struct exchange *x, struct decoder *d)
{
	EXCHANGE(d->unparsed_count, sizeof(d->unparsed));
	for (size_t i = 0; i < d->unparsed_count; i++)
		EXCHANGE(d->unparsed[i], UINT8_MAX);
	EXCHANGE(d->waiting_count, sizeof(d->waiting));
	for (size_t i = 0; i < d->waiting_count; i++)
		EXCHANGE(d->waiting[i], 1);
	EXCHANGE(d->waiting_token_count, MAX_WAITING_TOKENS);
	for (size_t i = 0; i < d->waiting_token_count; i++) {
		EXCHANGE(d->waiting_tokens[i].value, ANY);
		EXCHANGE(d->waiting_tokens[i].kind, TOKEN_MODE);
	}
	EXCHANGE(d->later_clocks, ARRAY_SIZE(d->clocks) - 1);
	for (size_t i = 0; i <= d->later_clocks; i++) {
		exchange_spent(x, &d->clocks[i].spent, d->reported);
		EXCHANGE(d->clocks[i].tsc, ANY);
		if (i)
			EXCHANGE(d->clocks[i].event, WINDOW_OUTCOMES);
	}
}

/** Returns the address of the block that runs next, if one does. */
static uint64_t exchange_flow(struct exchange *x, struct decoder *d, uint64_t vaddr)
{
	EXCHANGE(d->state, DECODER_INTERRUPTED);
	EXCHANGE(d->keeps_time, true);
	EXCHANGE(d->next_mode, X86_MODE_16);
	EXCHANGE(d->view.mode, X86_MODE_16);
	EXCHANGE(d->cr3, ANY);
	EXCHANGE(d->in_gap, true);
	EXCHANGE(d->underflow_kind, GAP_KINDS - 1);
	EXCHANGE(d->calls_before, MAX_CALLS_BEFORE);
	EXCHANGE(d->returns.count, RETURN_STACK_ENTRIES);
	for (uint32_t i = 0; i < d->returns.count; i++) {
		struct noted_call *call =
			&d->returns.calls[(d->returns.top - i) % RETURN_STACK_ENTRIES];
		call->block = NULL;
		EXCHANGE(call->return_vaddr, ANY);
	}
	if (d->state == DECODER_RUNNING)
		return exchange_word(x, vaddr, ANY);
	EXCHANGE(d->target, ANY);
	EXCHANGE(d->begins_trace, true);
	EXCHANGE(d->was_off, true);
	EXCHANGE(d->left.vaddr, ANY);
	EXCHANGE(d->left.kind, LEFT_BY_BRANCH);
	EXCHANGE(d->left.by_abort, true);
	return 0;
}

static uint64_t exchange_all(struct exchange *x, struct decoder *d, uint64_t vaddr)
{
	exchange_timing(x, &d->tokeniser.timing, d->reported);
	exchange_tokeniser(x, &d->tokeniser);
	exchange_leftovers(x, d);
	return exchange_flow(x, d, vaddr);
}

void bookmark_take(const struct decoder *decoder, struct words *words)
{
	struct decoder copy = *decoder;
	exchange_all(&(struct exchange){ true, words }, &copy,
		     copy.state == DECODER_RUNNING
			     ? copy.place.bias + block_detail(copy.graph, copy.place.block)->start
			     : 0);
}

bool bookmark_resume(struct decoder *d, struct cursor *cursor)
{
	uint64_t vaddr = exchange_all(&(struct exchange){ .cursor = cursor }, d, 0);
	d->stamp = d->clocks;
	d->silent_steps = d->clocks[0].event = 0;
	if (cursor->overrun || (d->state >= DECODER_RUNNING && !d->view.space))
		return false;
	if (d->state == DECODER_RUNNING) {
		decoder_enter_view(d, d->view.time_ns);
		d->place = graph_find(d->graph, &d->view, vaddr);
		d->begins_trace = d->was_off = false;
	}
	return true;
}
