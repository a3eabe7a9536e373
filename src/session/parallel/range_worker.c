// A listener that follows what it can above the floor, and makes items of the rest.
#include "session/parallel/range_worker.h"

#include "stack/frames.h"
#include "flow/bookmark.h"
#include "packet/prediction.h"

// Decoding a byte takes about as long as looking at ten counters.
#define BUDGET_PER_BYTE 8
#define LEAST_BUDGET (1 << 20)

/** The listener's context is the one thread of the digester's profile. */
static struct digester *digester_of(void *context)
{
	return ((struct thread_profile *)context)->profile->options.context;
}

static struct stack *stack_of(const struct digester *digester)
{
	return &digester->thread->counts.stack;
}

/** Returns true if the caller is to write an item, for which the stack has been spilt. */
static bool begin_item(struct digester *digester, uint32_t function)
{
	spill_stack(digester, function);
	if (digester->words)
		spill_function(digester, function);
	return digester->words != NULL;
}

static void jump_from_floor(struct stack *stack, const struct block *to, bool indirect)
{
	struct digester *digester =
		digester_of((char *)stack - offsetof(struct thread_profile, counts.stack));
	bool matters = to->function != stack->top->function || (indirect && to->flags & BLOCK_STUB);
	if (matters && begin_item(digester, to->function))
		spill_item(digester, ITEM_JUMP, to->function, to->flags, indirect);
}

/** Tells whether stack_move() does the same for @move whatever lies beneath the floor. */
static bool stays_above_floor(const struct stack *stack, const struct move *move)
{
	const struct frame *real = real_top(stack);
	bool is_within = move->to->function == stack->top->function;
	switch (move->kind) {
	case MOVE_JUMP:
		return true;
	case MOVE_CALL:
		return real->kind != FRAME_FLOOR || !is_within || move->to->flags & BLOCK_ENTRY;
	case MOVE_INDIRECT_JUMP:
		return !stack->has_hints &&
		       (stack->is_hinted || is_within ||
			move->to->flags & (BLOCK_ENTRY | BLOCK_STUB) || in_stub(stack));
	case MOVE_RETURN:
		return !stack->has_hints && real->kind != FRAME_FLOOR &&
		       (real->return_vaddr == move->vaddr ||
			(real->kind == FRAME_LOCAL && move->vaddr));
	default:
		return false;
	}
}

static void on_moved(void *context, const struct move *move)
{
	struct digester *digester = digester_of(context);
	struct counts *counts = fitted_counts(context);
	if (!counts)
		return;
	struct stack *stack = &counts->stack;
	bool resumes = move->kind == MOVE_DIVERT && !stack->has_hints && !digester->has_new_turn &&
		       move->left.kind != LEFT_UNSEEN && move->left.kind != LEFT_BY_BRANCH &&
		       move->left.vaddr == move->vaddr &&
		       move->to->function == stack->top->function;
	digester->has_new_turn = false;
	counts_add_link(counts, move);
	if (stays_above_floor(stack, move)) {
		stack_move(stack, move);
	} else if (!resumes) {
		if (begin_item(digester, move->to->function))
			spill_item(digester, ITEM_MOVE, move->to->function, move->to->flags,
				   move->kind, move->vaddr, move->return_vaddr);
		stack->has_hints &= move->kind == MOVE_CALL;
	}
}

static void on_hinted(void *context, uint64_t payload)
{
	struct digester *digester = digester_of(context);
	struct stack *stack = stack_of(digester);
	if (hint_is_prediction(payload) || !fitted_counts(context))
		return;
	if (begin_item(digester, stack->top->function))
		spill_item(digester, ITEM_HINT, 0, payload);
	if (hint_kind(payload) != HINT_IDLE)
		stack->is_hinted = stack->has_hints = true;
}

static void on_reached(void *context, struct code_point point)
{
	struct digester *digester = digester_of(context);
	if (digester->words)
		spill_place(digester, point);
}

static void on_timed(void *context, uint64_t payload)
{
	struct digester *digester = digester_of(context);
	if (!digester->words)
		return;
	spill_wait(digester);
	spill_item(digester, ITEM_TIME, 0, payload);
}

static void on_lost(void *context, enum gap_kind kind)
{
	struct digester *digester = digester_of(context);
	if (fitted_counts(context) && begin_item(digester, FUNCTION_UNKNOWN))
		words_put(digester->words, item_head(ITEM_LOST, kind));
	stack_of(digester)->has_hints = false;
}

static void on_spun(void *context)
{
	struct digester *digester = digester_of(context);
	if (digester->words)
		words_put(digester->words, item_head(ITEM_SPUN, 0));
}

static bool enter(void *context, struct decoder *d)
{
	struct digester *digester = digester_of(context);
	struct trace *trace = digester->trace;
	const uint64_t entering[ENTERING_WORDS] = { d->stamp->tsc,
						    d->target,
						    d->cr3,
						    d->left.vaddr,
						    d->left.kind,
						    d->left.by_abort,
						    d->state,
						    d->was_off,
						    d->in_gap,
						    d->underflow_kind,
						    d->tokeniser.timing.has_tsc };
	uint64_t turn = trace_turn_key(trace);
	if (!fitted_counts(context) || !trace_enter_now(trace))
		return false;
	bool is_new = turn != trace_turn_key(trace) ||
		      d->left.kind != entering[ENTERING_LEFT_KIND] ||
		      d->left.vaddr != entering[ENTERING_LEFT_VADDR];
	if (is_new) {
		spill_all(digester);
		stack_of(digester)->is_hinted &= trace->setup.is_ordered;
		digester->has_new_turn = true;
	}
	if (digester->words) {
		spill_wait(digester);
		spill_item(digester, ITEM_ENTER, is_new, trace_program_key(trace));
		words_add(digester->words, entering, ENTERING_WORDS);
	}
	return true;
}

static bool leaves_out(void *context, struct decoder *decoder, uint64_t vaddr)
{
	const struct digester *digester = digester_of(context);
	return digester->host.leaves_out(digester->trace->current, decoder, vaddr);
}

static bool on_thread_started(void *profile, struct trace_thread *thread)
{
	thread->context = ((struct profile *)profile)->threads.items[0];
	return true;
}

static bool on_program_ended(void *profile, struct trace_thread *thread, bool for_good)
{
	(void)profile, (void)thread, (void)for_good;
	return true;
}

static int take_over_profile(struct digester *digester, struct ptsight_error *error)
{
	struct observer *observer = &digester->trace->observer;
	if (!observer->thread_started(observer->context, &digester->anybody))
		return fail_no_memory(error);
	digester->thread = digester->anybody.context;
	stack_of(digester)->jump_from_floor = jump_from_floor;
	observer->thread_started = on_thread_started;
	observer->program_ended = on_program_ended;
	observer->listener.moved = on_moved;
	observer->listener.hinted = on_hinted;
	observer->listener.lost = on_lost;
	observer->listener.spun = on_spun;
	observer->listener.reached = on_reached;
	observer->listener.timed = on_timed;
	observer->absent = NULL;
	for (size_t i = 0; i < digester->options.watch_count; i++)
		TRY(watches_add(&digester->profile->watches, digester->options.watches[i], error));
	return 0;
}

int digester_open(struct digester *digester, const struct digest_options *options,
		  struct ptsight_error *error)
{
	*digester = DIGESTER_CLOSED;
	digester->options = *options;
	digester->options.source.must_seek = true;
	TRY(trace_new(options->symfs, options->decoder, &digester->trace, error));
	struct trace *trace = digester->trace;
	trace->merges = true;
	TRY(source_open(&digester->source, &digester->options.source, &trace->modules, error));
	TRY(source_check_flow(&digester->source, error));
	if (!digester->source.setup.has_pt)
		return fail(error, ENODATA,
			    "%s has sampled branch stacks, and only a full trace has parts",
			    digester->source.name);
	TRY(profile_new(trace,
			&(struct profile_options){ .with_tree = options->with_tree,
						   .max_contexts = options->max_contexts,
						   .with_instructions = options->with_instructions,
						   .context = digester },
			&digester->profile, error));
	TRY(take_over_profile(digester, error));
	return source_feed_sideband(&digester->source, trace, error);
}

void digester_close(struct digester *digester)
{
	auto_profile(&digester->profile);
	auto_trace(&digester->trace);
	source_close(&digester->source);
	vector_fini(&digester->defined);
}

static int decode(struct digester *digester, uint64_t offset, uint64_t end,
		  struct ptsight_error *error)
{
	struct trace *trace = digester->trace;
	uint8_t bytes[READ_BYTES];
	for (; offset < end && digester->budget >= 0; offset = digester->step_end) {
		digester->step_end = trace_step_end(trace, offset, end);
		TRY(trace_read_at(trace, offset, bytes, digester->step_end - offset, error));
		decoder_feed(trace_decoder(trace), bytes, digester->step_end - offset);
		if (!fitted_counts(digester->thread))
			return fail_no_memory(error);
	}
	return 0;
}

static int lead_in(struct digester *digester, const struct range_of_stream *range,
		   struct ptsight_error *error)
{
	struct decoder *decoder = trace_rewind(digester->trace, range);
	digester->host = decoder->host;
	decoder->host = (struct decoder_host){ enter, .lost = on_lost,
					       .leaves_out = digester->host.leaves_out ? leaves_out
										       : NULL };
	decoder->host_context = digester->thread;
	stack_of(digester)->is_hinted = stack_of(digester)->has_hints = false;
	spill_stack(digester, FUNCTION_UNKNOWN);
	TRY(decode(digester, range->lead_in, range->start, error));
	spill_nothing(digester);
	return 0;
}

int digester_make(struct digester *digester, const struct range_of_stream *range,
		  struct words *digest, struct ptsight_error *error)
{
	struct trace *trace = digester->trace;
	const struct stack *stack = stack_of(digester);
	digester->budget = LEAST_BUDGET + BUDGET_PER_BYTE * (int64_t)(range->end - range->start);
	if (!digester->last.end || digester->last.stream != range->stream ||
	    digester->last.end != range->start)
		TRY(lead_in(digester, range, error));

	digester->words = digest;
	digester->serial++;
	digester->awaited = 0;
	spill_item(digester, ITEM_START,
		   (stack->has_hints ? START_HAS_HINTS : 0) |
			   (stack->is_hinted ? START_IS_HINTED : 0),
		   trace_program_key(trace), trace_decoder(trace)->view.time_ns, range->end);
	bookmark_take(trace_decoder(trace), digest);
	int status = decode(digester, range->start, range->end, error);
	bool is_whole = status == 0 && digester->budget >= 0;
	if (is_whole) {
		spill_all(digester);
		vector_each(module, &trace->modules.all)
			if ((*module)->needed)
				words_put(digest, item_head(ITEM_NEEDED, (*module)->id));
		words_put(digest, item_head(ITEM_END, 0));
		bookmark_take(trace_decoder(trace), digest);
	}
	digester->words = NULL;
	digester->last = is_whole ? *range : (struct range_of_stream){ 0 };
	if (!is_whole || digester->budget < 0)
		digest->all.count = 0;
	return digest->failed ? fail_no_memory(error) : status;
}
