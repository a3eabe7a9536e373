// A range profile is used only if the decoder is in the very state in which its maker's was. Its
// items take effect as the stream reaches them, so threads and sideband keep their order.
#include "session/parallel/replay.h"

#include "flow/bookmark.h"
#include "trace/ranges.h"

#define MAX_FUNCTIONS (1u << 26)
#define MAX_OPERANDS (1 + ENTERING_WORDS)

static const uint8_t operand_counts[ITEM_KINDS] = {
	[ITEM_START] = 3,    [ITEM_WAIT] = 1,	     [ITEM_FUNCTION] = 3,
	[ITEM_HIT] = 2,	     [ITEM_FLOOR] = 3,	     [ITEM_NODE] = 5,
	[ITEM_FRAME] = 8,    [ITEM_TALLY] = 6,	     [ITEM_CLOCK] = 6,
	[ITEM_EDGE] = 2,     [ITEM_INSTRUCTION] = 3, [ITEM_MOVE] = 4,
	[ITEM_JUMP] = 2,     [ITEM_HINT] = 1,	     [ITEM_ENTER] = MAX_OPERANDS,
	[ITEM_INDIRECT] = 3, [ITEM_SAMPLE] = 1,	     [ITEM_SAMPLE_FRAME] = 1,
	[ITEM_PLACE] = 2,    [ITEM_TIME] = 1,	     [ITEM_PARTIAL] = 10,
};

struct item {
	uint32_t kind, subject;
	uint64_t operands[MAX_OPERANDS];
};

enum outcome {
	MISFIT,
	FOLLOWED,
	HELD, // it is to be read again later
	ENDED,
};

static bool read_item(struct cursor *cursor, struct item *item)
{
	item->kind = cursor_u32(cursor);
	item->subject = cursor_u32(cursor);
	return item->kind < ITEM_KINDS &&
	       cursor_read(cursor, item->operands, operand_counts[item->kind] * sizeof(uint64_t)) &&
	       !cursor->overrun;
}

static void replay_free(struct replay *replay)
{
	vector_fini(&replay->range_profile.all);
	vector_fini(&replay->functions);
	vector_fini(&replay->nodes);
	free(replay);
}
DEFINE_AUTO(replay, replay_free)

static bool has_same_code(const struct view *view, const struct modules *modules, uint64_t time_ns)
{
	return !view->space ||
	       (space_layout(view->space, time_ns) == space_layout(view->space, view->time_ns) &&
		space_code_stamp(view->space, modules, time_ns) ==
			space_code_stamp(view->space, modules, view->time_ns));
}

/** A range profile's steps begin from nothing, at its start and in each thread that it enters. */
static bool is_at_rest(const struct decoder *decoder)
{
	const struct thread_profile *thread = decoder->context;
	return !thread || stepper_is_at_rest(&thread->stepper);
}

static bool starts_here(struct replay *replay, struct trace *trace, uint64_t offset)
{
	const struct decoder *decoder = trace_decoder(trace);
	const struct thread_profile *thread = decoder->context;
	bool has_hints = thread && thread->counts.stack.has_hints,
	     is_hinted = thread && thread->counts.stack.is_hinted;
	struct item start;
	if (!read_item(&replay->cursor, &start) || start.kind != ITEM_START ||
	    has_hints != !!(start.subject & START_HAS_HINTS) ||
	    (start.subject & START_IS_HINTED && !is_hinted) ||
	    start.operands[0] != trace_program_key(trace) || !is_at_rest(decoder) ||
	    !has_same_code(&decoder->view, decoder->graph->modules, start.operands[1]) ||
	    start.operands[2] <= offset)
		return false;
	replay->end = start.operands[2];

	AUTO(vector) struct words own = { 0 };
	bookmark_take(decoder, &own);
	const uint8_t *theirs = cursor_take(&replay->cursor, words_bytes(&own));
	return theirs && !own.failed && memcmp(theirs, own.all.items, words_bytes(&own)) == 0;
}

static struct replay *begin(struct replayer *replayer, uint32_t stream, uint64_t offset)
{
	AUTO(replay) struct replay *replay = calloc(1, sizeof(*replay));
	if (!replay)
		return NULL;
	if (replayer->supply.take(replayer->supply.context, stream, offset, &replay->range_profile,
				  &replayer->problem) < 0)
		return NULL;
	replay->cursor =
		cursor_of(replay->range_profile.all.items, words_bytes(&replay->range_profile));
	if (!starts_here(replay, replayer->profile->trace, offset) ||
	    !map_put(&replayer->replays, stream, replay))
		return NULL;
	replayer->spared_bytes += replay->end - offset;
	return TAKE(replay);
}

static bool define_function(struct replay *replay, struct modules *modules, const struct item *item)
{
	struct module *module = item->operands[0] < modules->all.count
					? modules->all.items[item->operands[0]]
					: NULL;
	return module && item->subject < MAX_FUNCTIONS &&
	       vector_extend(&replay->functions, (size_t)item->subject + 1) &&
	       (replay->functions.items[item->subject] =
			module_function_at(modules, module, item->operands[2])) &&
	       module_key(module) == item->operands[1];
}

static enum outcome enter(struct replay *replay, struct trace *trace, const struct item *item)
{
	struct decoder *d = trace_decoder(trace);
	const uint64_t *entering = item->operands + 1;
	if (entering[ENTERING_LEFT_KIND] > LEFT_BY_BRANCH ||
	    entering[ENTERING_STATE] > DECODER_INTERRUPTED ||
	    entering[ENTERING_UNDERFLOW_KIND] >= GAP_KINDS)
		return MISFIT;
	struct departure left = { entering[ENTERING_LEFT_VADDR],
				  (enum departure_kind)entering[ENTERING_LEFT_KIND],
				  entering[ENTERING_BY_ABORT] };
	replay->clock.tsc = entering[ENTERING_TSC];
	d->stamp = &replay->clock;
	d->target = entering[ENTERING_TARGET];
	d->cr3 = entering[ENTERING_CR3];
	d->left = left;
	d->state = (enum decoder_state)entering[ENTERING_STATE];
	d->was_off = entering[ENTERING_WAS_OFF];
	d->in_gap = entering[ENTERING_IN_GAP];
	d->underflow_kind = (enum gap_kind)entering[ENTERING_UNDERFLOW_KIND];
	d->tokeniser.timing.has_tsc = entering[ENTERING_HAS_TSC];

	uint64_t turn = trace_turn_key(trace);
	d->is_paused = !d->host.enter(d->host_context, d);
	if (d->is_paused)
		return item->subject ? HELD : MISFIT;
	decoder_enter_view(d, d->time_ns);
	bool is_same = turn == trace_turn_key(trace) && d->left.kind == left.kind &&
		       d->left.vaddr == left.vaddr;
	return (is_same || item->subject) && is_at_rest(d) &&
			       item->operands[0] == trace_program_key(trace)
		       ? FOLLOWED
		       : MISFIT;
}

/** Of a block, the stack reads only these two fields. */
static bool follow_move(const struct replay *replay, struct decoder *d, const struct item *item)
{
	const uint64_t *operands = item->operands;
	struct block to = { .function = graft_function(replay, item->subject),
			    .flags = (uint8_t)operands[0] };
	struct counts *counts = fitted_counts(d->context);
	if (!counts || to.function == FUNCTION_NONE || operands[1] > MOVE_DIVERT)
		return false;
	if (item->kind == ITEM_JUMP)
		stack_jump(&counts->stack, &to, operands[1]);
	else
		stack_move(&counts->stack,
			   &(struct move){ (enum move_kind)operands[1], &to, operands[2],
					   operands[3], NO_LINK, d->left });
	return true;
}

static bool follow_in_thread(struct replay *replay, struct decoder *d, const struct item *item)
{
	if (item->kind == ITEM_LOST && item->subject >= GAP_KINDS)
		return false;
	if (!d->context) {
		if (item->kind == ITEM_LOST)
			d->host.lost(d->host_context, item->subject);
		return item->kind == ITEM_LOST || (item->kind == ITEM_CLOCK && !item->operands[0]);
	}
	if (item->kind == ITEM_MOVE || item->kind == ITEM_JUMP)
		return follow_move(replay, d, item);
	if (item->kind == ITEM_HINT)
		d->listener->hinted(d->context, item->operands[0]);
	else if (item->kind == ITEM_LOST)
		d->listener->lost(d->context, item->subject);
	else if (item->kind == ITEM_TIME)
		d->listener->timed(d->context, item->operands[0]);
	else if (item->kind >= ITEM_SAMPLE && item->kind <= ITEM_PLACE)
		return graft_sample(replay, d->context, item->kind, item->subject, item->operands);
	else if (item->kind == ITEM_PARTIAL)
		return graft_partial(replay, d->context, item->subject, item->operands);
	else if (item->kind == ITEM_SPUN)
		d->listener->spun(d->context);
	else
		return graft_counts(replay, d->context, item->kind, item->subject, item->operands);
	return true;
}

static enum outcome follow(struct replay *replay, struct trace *trace, const struct item *item,
			   uint64_t reached)
{
	struct modules *modules = &trace->modules;
	switch (item->kind) {
	case ITEM_START:
		return MISFIT;
	case ITEM_END:
		return reached < replay->end					? HELD
		       : bookmark_resume(trace_decoder(trace), &replay->cursor) ? ENDED
										: MISFIT;
	case ITEM_WAIT:
		return reached >= item->operands[0]	  ? FOLLOWED
		       : item->operands[0] <= replay->end ? HELD
							  : MISFIT;
	case ITEM_FUNCTION:
		return define_function(replay, modules, item) ? FOLLOWED : MISFIT;
	case ITEM_NEEDED:
		// One that is not here yet was needed by a range that the maker had before.
		if (item->subject < modules->all.count)
			modules->all.items[item->subject]->needed = true;
		return FOLLOWED;
	case ITEM_ENTER:
		return enter(replay, trace, item);
	default:
		return follow_in_thread(replay, trace_decoder(trace), item) ? FOLLOWED : MISFIT;
	}
}

static void go_on(struct replayer *replayer, uint32_t stream, struct replay *replay,
		  uint64_t reached)
{
	struct trace *trace = replayer->profile->trace;
	enum outcome outcome = FOLLOWED;
	while (outcome == FOLLOWED) {
		struct cursor before = replay->cursor;
		struct item item;
		outcome = read_item(&replay->cursor, &item) ? follow(replay, trace, &item, reached)
							    : MISFIT;
		if (outcome == HELD)
			replay->cursor = before;
	}
	replayer->is_spoilt |= outcome == MISFIT;
	if (outcome == HELD)
		return;
	trace_decoder(trace)->stamp = trace_decoder(trace)->clocks;
	map_remove(&replayer->replays, stream);
	replay_free(replay);
}

static uint64_t spares(void *context, uint32_t stream, uint64_t offset)
{
	const struct replay *replay = map_get(&((struct replayer *)context)->replays, stream);
	return replay && offset < replay->end ? replay->end - offset : 0;
}

static size_t feed(void *context, uint32_t stream, uint64_t offset, const uint8_t *bytes,
		   size_t size)
{
	struct replayer *replayer = context;
	struct decoder *decoder = trace_decoder(replayer->profile->trace);
	struct replay *replay = map_get(&replayer->replays, stream);
	uint64_t unit = replayer->supply.unit;
	if (replayer->is_spoilt) {
		decoder->is_paused = false;
		return size;
	}
	if (!replay && size && offset % unit == 0 && !decoder->is_paused)
		replay = begin(replayer, stream, offset);
	if (!replay)
		return decoder_feed(decoder, bytes, MIN(size, unit - offset % unit));
	replayer->is_spoilt |= offset > replay->end;
	size = MIN(size, replay->end - offset);
	go_on(replayer, stream, replay, offset + size);
	return size;
}

void replayer_init(struct replayer *replayer, struct profile *profile,
		   struct range_profile_supply supply)
{
	*replayer = (struct replayer){ profile, supply };
	profile->trace->bypass = (struct bypass){ replayer, spares, feed };
}

void replayer_fini(struct replayer *replayer)
{
	map_each(entry, &replayer->replays)
		replay_free(entry->pointer);
	map_fini(&replayer->replays);
	replayer->profile->trace->bypass = (struct bypass){ 0 };
}

bool replayer_has_failed(const struct replayer *replayer, bool is_final)
{
	// Which contexts a full tree leaves out depends on the order in which they came.
	const struct tree *tree = &replayer->profile->tables.tree;
	return replayer->is_spoilt || (is_final && replayer->replays.count) ||
	       (replayer->spared_bytes && tree->nodes && tree->count == tree->limit);
}
