// Cutting a stream into windows, and carrying what is unfinished from one to the next.
#include <assert.h>

#include "flow/step.h"

static bool must_wait(struct decoder *d)
{
	decoder_read_clock(d);
	size_t events = d->position + (size_t)(d->token - d->workspace->tokens);
	bool has_event = !at_token(d) || d->token->kind != TOKEN_END;
	bool takes_none = d->state == DECODER_DIVERTING || d->state == DECODER_SWITCHING;
	uint64_t tsc = stamp_after(d->stamp, events + (has_event && !takes_none))->tsc;
	if (tsc != d->passed_tsc && d->host.waits(d->host_context, tsc)) {
		d->host.waiting(d->host_context, tsc);
		return true;
	}
	d->passed_tsc = tsc;
	return false;
}

/** The place in a window that a fast walk must not pass: a token, and a position before it. */
struct fence {
	struct token *token;
	uint32_t position;
};

/** Finds the first event that the host would wait for, or else the window's end. */
static struct fence find_fence(const struct decoder *d)
{
	const struct stamp *stamp = d->stamp;
	while (stamp->event != UINT32_MAX && !d->host.waits(d->host_context, stamp->tsc))
		stamp++;
	uint32_t event = stamp == d->stamp ? 0 : stamp->event;
	struct token *tokens = d->workspace->tokens;
	uint32_t index = (uint32_t)(d->token - tokens);
	while (tokens[index].kind != TOKEN_END && tokens[index].position + index < event)
		index++;
	return (struct fence){ &tokens[index],
			       MIN(tokens[index].position, event - MIN(event, index)) };
}

static void walk_fast(struct decoder *d)
{
	uint32_t position = d->position;
	const struct token *token = d->token;
	d->listener->walk_fast(d->context, d);
	if (position != d->position || token != d->token)
		d->silent_steps = 0;
}

/** For as long as the walk takes, the window seems to end at the fence. */
static void walk_fast_to(struct decoder *d, struct fence fence)
{
	if (d->token > fence.token || d->position > fence.position)
		return;
	struct token hidden = *fence.token;
	*fence.token = (struct token){ 0, fence.position, TOKEN_END };
	walk_fast(d);
	*fence.token = hidden;
	decoder_report_spent(d);
}

/**
 * Other decoders may have had the graph meanwhile. A thread that sleeps has an old time, and would
 * have much code retired for nothing, so the view waits until a packet decides where the flow goes.
 */
static void return_to_view(struct decoder *d)
{
	if (d->state == DECODER_RUNNING &&
	    (!at_token(d) || d->token->kind == TOKEN_TIP || d->place.block->flags & BLOCK_CHANGING))
		decoder_enter_view(d, d->view.time_ns);
}

static enum progress walk(struct decoder *d)
{
	enum progress progress = ADVANCED;
	bool is_fenced = d->host.waits != NULL;
	struct fence fence = is_fenced ? find_fence(d) : (struct fence){ 0 };
	while (progress == ADVANCED && !d->graph->failed) {
		if (!d->is_in_view)
			return_to_view(d);
		if (d->state == DECODER_RUNNING && d->is_in_view && d->listener->walk_fast) {
			unlikely(is_fenced) ? walk_fast_to(d, fence) : walk_fast(d);
			if (!d->is_in_view) // the walk has let go of the lock
				return_to_view(d);
		}
		if (unlikely(is_fenced) && must_wait(d))
			return PAUSED;
		progress = d->state == DECODER_RUNNING ? step_running(d) : step_stopped_flow(d);
	}
	return progress;
}

/** Returns a batch in the workspace, with what the last one has left over. */
static struct batch begin_batch(const struct decoder *d)
{
	struct workspace *workspace = d->workspace;
	struct batch batch = { workspace->outcomes,
			       workspace->tokens,
			       workspace->stamps,
			       .outcome_count = d->waiting_count,
			       .token_count = d->waiting_token_count,
			       .stamp_count = 1 + d->later_clocks };
	memcpy(batch.outcomes, d->waiting, d->waiting_count);
	memcpy(batch.tokens, d->waiting_tokens, batch.token_count * sizeof(*batch.tokens));
	memcpy(batch.stamps, d->clocks, batch.stamp_count * sizeof(*d->clocks));
	return batch;
}

static void open_window(struct decoder *d, const struct batch *batch)
{
	batch->tokens[batch->token_count] = (struct token){ 0, batch->outcome_count, TOKEN_END };
	batch->stamps[batch->stamp_count].event = UINT32_MAX;
	d->workspace->has_stamp_indexes = false;
	d->workspace->event_count = batch->outcome_count + batch->token_count;
	d->token = batch->tokens;
	d->stamp = batch->stamps;
	d->position = 0;
}

static void tokenise_window(struct decoder *d, const uint8_t *window, size_t size)
{
	struct batch batch = begin_batch(d);
	size_t used = tokenise(&d->tokeniser, window, size, &batch);
	d->unparsed_count = (uint32_t)(size - used);
	memcpy(d->unparsed, window + used, size - used);
	open_window(d, &batch);
}

void decoder_index_stamps(struct decoder *d)
{
	typedef uint16_t lanes_t
		__attribute__((vector_size(2 * STAMP_INDEX_LANES), aligned(2), may_alias));
	struct workspace *workspace = d->workspace;
	const uint32_t last = workspace->event_count;
	lanes_t index = { 0 };
	uint32_t from = 0;
	for (const struct stamp *next = workspace->stamps + 1; from <= last; next++, index += 1) {
		uint32_t until = MIN(next->event, last) + 1;
		do
			*(lanes_t *)&workspace->stamp_indexes[from] = index;
		while ((from += STAMP_INDEX_LANES) < until);
		from = until;
	}
	workspace->has_stamp_indexes = true;
}

static void close_window(struct decoder *d)
{
	uint32_t events = d->position + (uint32_t)(d->token - d->workspace->tokens);
	if (d->state == DECODER_RUNNING)
		decoder_report_spent(d);
	decoder_read_clock(d);
	d->clocks[0] = *d->stamp;
	d->later_clocks = 0;
	for (const struct stamp *next = d->stamp + 1; next->event != UINT32_MAX; next++) {
		if (next[1].event == next->event)
			continue;
		d->later_clocks += d->later_clocks + 1 < ARRAY_SIZE(d->clocks);
		d->clocks[d->later_clocks] =
			(struct stamp){ next->spent, next->tsc, next->event - events,
					next->cyc_marks };
	}

	// Outcomes are left over when an indirect branch still waits for its deferred TIP.
	d->waiting_count = d->token->position - d->position;
	assert(d->waiting_count <= MAX_WAITING_OUTCOMES);
	memcpy(d->waiting, d->workspace->outcomes + d->position, d->waiting_count);
	d->waiting_token_count = 0;
	for (const struct token *token = d->token; token->kind != TOKEN_END; token++) {
		assert(d->waiting_token_count < MAX_WAITING_TOKENS);
		d->waiting_tokens[d->waiting_token_count++] =
			(struct token){ token->value, 0, token->kind };
	}
}

static void walk_window(struct decoder *d)
{
	d->is_paused = walk(d) == PAUSED;
	if (!d->is_paused && !d->graph->failed)
		close_window(d);
}

void decoder_open_feed(struct decoder *d, struct feed *feed)
{
	feed->tokeniser = &d->tokeniser;
	feed->batch = begin_batch(d);
}

void decoder_drain_feed(struct decoder *d, struct feed *feed)
{
	d->is_in_view = false;
	open_window(d, &feed->batch);
	walk_window(d);
	feed->batch = begin_batch(d);
}

size_t decoder_feed(struct decoder *d, const uint8_t *bytes, size_t size)
{
	d->is_in_view = false;
	if (d->is_paused)
		walk_window(d);
	size_t taken = 0;
	while (taken < size && !d->is_paused) {
		size_t fresh = MIN(size - taken, WINDOW_BYTES - d->unparsed_count);
		// In the middle of the bytes, what was left over is still in its place.
		bool is_in_place =
			taken >= WINDOW_BYTES && taken + fresh + WINDOW_SLACK_BYTES <= size;
		if (!is_in_place) {
			memcpy(d->workspace->window, d->unparsed, d->unparsed_count);
			memcpy(d->workspace->window + d->unparsed_count, bytes + taken, fresh);
		}
		tokenise_window(
			d, is_in_place ? bytes + taken - d->unparsed_count : d->workspace->window,
			d->unparsed_count + fresh);
		walk_window(d);
		taken += fresh;
	}
	return taken;
}

void decoder_skip(struct decoder *d, enum gap_kind kind)
{
	d->unparsed_count = d->waiting_count = d->waiting_token_count = 0;
	tokeniser_lose_sync(&d->tokeniser);
	d->stamp = d->is_paused ? d->stamp : d->clocks;
	d->in_gap = false;
	d->state = DECODER_SEEKING; // its time has been reported, and its window is gone
	lose(d, kind);
}

bool decoder_is_midway(const struct decoder *d)
{
	return d->state > DECODER_OFF || (d->unparsed_count && d->tokeniser.synchronised);
}
