// A listener that follows what it can above the floor, and makes items of the rest.
#include "session/parallel/range_worker.h"

#include "flow/bookmark.h"
#include "packet/prediction.h"
#include "stack/frames.h"

// Decoding a byte takes about as long as looking at ten counters.
#define BUDGET_PER_BYTE 8
#define LEAST_BUDGET (1 << 20)

/** The listener's context is the one thread of the range worker's profile. */
static struct range_worker *range_worker_of(void *context)
{
	return ((struct thread_profile *)context)->profile->options.context;
}

static struct stack *stack_of(const struct range_worker *worker)
{
	return &worker->thread->counts.stack;
}

/** Returns true if the caller is to write an item, for which the stack has been spilt. */
static bool begin_item(struct range_worker *worker, uint32_t function)
{
	spill_stack(worker, function);
	if (worker->words)
		spill_function(worker, function);
	return worker->words != NULL;
}

static void jump_from_floor(struct stack *stack, const struct block *to, bool indirect)
{
	struct range_worker *worker =
		range_worker_of((char *)stack - offsetof(struct thread_profile, counts.stack));
	bool matters = to->function != stack->top->function || (indirect && to->flags & BLOCK_STUB);
	if (matters && begin_item(worker, to->function))
		spill_item(worker, ITEM_JUMP, to->function, to->flags, indirect);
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
	struct range_worker *worker = range_worker_of(context);
	struct counts *counts = fitted_counts(context);
	if (!counts)
		return;
	struct stack *stack = &counts->stack;
	bool resumes = move->kind == MOVE_DIVERT && !stack->has_hints && !worker->has_new_turn &&
		       move->left.kind != LEFT_UNSEEN && move->left.kind != LEFT_BY_BRANCH &&
		       move->left.vaddr == move->vaddr &&
		       move->to->function == stack->top->function;
	worker->has_new_turn = false;
	if (stack->stopwatch)
		thread_set_stopwatch(context);
	counts_add_link(counts, move);
	if (stays_above_floor(stack, move)) {
		stack_move(stack, move);
	} else if (!resumes) {
		if (begin_item(worker, move->to->function))
			spill_item(worker, ITEM_MOVE, move->to->function, move->to->flags,
				   move->kind, move->vaddr, move->return_vaddr);
		stack->has_hints &= move->kind == MOVE_CALL;
	}
}

static void on_hinted(void *context, uint64_t payload)
{
	struct range_worker *worker = range_worker_of(context);
	struct stack *stack = stack_of(worker);
	if (hint_is_prediction(payload) || !fitted_counts(context))
		return;
	if (begin_item(worker, stack->top->function))
		spill_item(worker, ITEM_HINT, 0, payload);
	stack->has_hints |= hint_kind(payload) != HINT_IDLE;
	stack->is_hinted |= hint_shows_stack_hints(hint_kind(payload));
}

static void on_reached(void *context, struct code_point point)
{
	struct range_worker *worker = range_worker_of(context);
	if (worker->words)
		spill_place(worker, point);
}

static void on_timed(void *context, uint64_t payload)
{
	struct range_worker *worker = range_worker_of(context);
	if (!worker->words)
		return;
	spill_wait(worker);
	spill_item(worker, ITEM_TIME, 0, payload);
}

static void on_lost(void *context, enum gap_kind kind)
{
	struct range_worker *worker = range_worker_of(context);
	if (fitted_counts(context) && begin_item(worker, FUNCTION_UNKNOWN))
		words_put(worker->words, item_head(ITEM_LOST, kind));
	stack_of(worker)->has_hints = false;
}

static void on_spun(void *context)
{
	struct range_worker *worker = range_worker_of(context);
	if (worker->words)
		words_put(worker->words, item_head(ITEM_SPUN, 0));
}

/** Gives up the range profile if the stepper has state that the true thread's would need. */
static void require_rest(struct range_worker *worker)
{
	if (worker->words && !stepper_is_at_rest(&worker->thread->stepper))
		worker->budget = -1;
}

static bool enter(void *context, struct decoder *d)
{
	struct range_worker *worker = range_worker_of(context);
	struct trace *trace = worker->trace;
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
		require_rest(worker);
		spill_all(worker);
		stack_of(worker)->is_hinted &= trace->setup.is_ordered;
		worker->has_new_turn = true;
	}
	if (worker->words) {
		spill_wait(worker);
		spill_item(worker, ITEM_ENTER, is_new, trace_program_key(trace));
		words_add(worker->words, entering, ENTERING_WORDS);
	}
	return true;
}

static bool leaves_out(void *context, struct decoder *decoder, uint64_t vaddr)
{
	const struct range_worker *worker = range_worker_of(context);
	return worker->host.leaves_out(worker->trace->streams.current, decoder, vaddr);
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

static int take_over_profile(struct range_worker *worker, struct ptsight_error *error)
{
	struct observer *observer = &worker->trace->observer;
	TRY_MEMORY(observer->thread_started(observer->context, &worker->anybody), error);
	worker->thread = worker->anybody.context;
	stack_of(worker)->jump_from_floor = jump_from_floor;
	observer->thread_started = on_thread_started;
	observer->program_ended = on_program_ended;
	struct listener counting = profile_listener(worker->profile);
	counting.moved = on_moved;
	counting.hinted = on_hinted;
	counting.lost = on_lost;
	counting.spun = on_spun;
	counting.reached = on_reached;
	counting.timed = on_timed;
	profile_listen(worker->profile, counting);
	observer->absent = NULL;
	for (size_t i = 0; i < worker->options.watch_count; i++)
		TRY(watches_add(&worker->profile->watches, worker->options.watches[i], error));
	return 0;
}

int range_worker_open(struct range_worker *worker, const struct range_profile_options *options,
		      struct ptsight_error *error)
{
	*worker = RANGE_WORKER_CLOSED;
	worker->options = *options;
	worker->options.source.must_seek = true;
	TRY(trace_new(options->symfs, options->decoder, &worker->trace, error));
	struct trace *trace = worker->trace;
	trace->plan.merges = true;
	TRY(source_open(&worker->source, &worker->options.source, &trace->modules, error));
	TRY(source_check_flow(&worker->source, error));
	if (!worker->source.setup.has_pt)
		return fail(error, ENODATA,
			    "%s has sampled branch stacks, and only a full trace has parts",
			    worker->source.name);
	worker->options.profile.threads = NULL;
	worker->options.profile.context = worker;
	TRY(profile_new(trace, &worker->options.profile, &worker->profile, error));
	TRY(take_over_profile(worker, error));
	return source_feed_sideband(&worker->source, trace, error);
}

void range_worker_close(struct range_worker *worker)
{
	auto_profile(&worker->profile);
	auto_trace(&worker->trace);
	source_close(&worker->source);
	vector_fini(&worker->defined);
	vector_fini(&worker->partials.all);
}

static int decode(struct range_worker *worker, uint64_t offset, uint64_t end,
		  struct ptsight_error *error)
{
	struct trace *trace = worker->trace;
	uint8_t bytes[READ_BYTES];
	for (; offset < end && worker->budget >= 0; offset = worker->step_end) {
		worker->step_end = trace_step_end(trace, offset, end);
		TRY(trace_read_at(trace, offset, bytes, worker->step_end - offset, error));
		decoder_feed(trace_decoder(trace), bytes, worker->step_end - offset);
		TRY_MEMORY(fitted_counts(worker->thread), error);
		// Another stream may come next, and analyses are joined in the order of the flow.
		if (worker->thread->analysers.count)
			spill_stack(worker, stack_of(worker)->top->function);
	}
	return 0;
}

static int lead_in(struct range_worker *worker, const struct range_of_stream *range,
		   struct ptsight_error *error)
{
	struct decoder *decoder = trace_rewind(worker->trace, range);
	worker->host = decoder->host;
	decoder->host =
		(struct decoder_host){ enter, .lost = on_lost,
				       .leaves_out = worker->host.leaves_out ? leaves_out : NULL };
	decoder->host_context = worker->thread;
	stack_of(worker)->is_hinted = stack_of(worker)->has_hints = false;
	worker->thread->stepper = (struct stepper){ &worker->anybody, &worker->profile->sink };
	spill_stack(worker, FUNCTION_UNKNOWN);
	TRY(decode(worker, range->lead_in, range->start, error));
	spill_nothing(worker);
	return 0;
}

int range_worker_make(struct range_worker *worker, const struct range_of_stream *range,
		      struct words *range_profile, struct ptsight_error *error)
{
	struct trace *trace = worker->trace;
	const struct stack *stack = stack_of(worker);
	worker->budget = LEAST_BUDGET + BUDGET_PER_BYTE * (int64_t)(range->end - range->start);
	if (!worker->last.end || worker->last.stream != range->stream ||
	    worker->last.end != range->start)
		TRY(lead_in(worker, range, error));

	worker->words = range_profile;
	worker->serial++;
	worker->awaited = 0;
	spill_item(worker, ITEM_START,
		   (stack->has_hints ? START_HAS_HINTS : 0) |
			   (stack->is_hinted ? START_IS_HINTED : 0),
		   trace_program_key(trace), trace_decoder(trace)->view.time_ns, range->end);
	bookmark_take(trace_decoder(trace), range_profile);
	require_rest(worker);
	int status = decode(worker, range->start, range->end, error);
	require_rest(worker);
	bool is_whole = status == 0 && worker->budget >= 0;
	if (is_whole) {
		spill_all(worker);
		vector_each(module, &trace->modules.all)
			if ((*module)->needed)
				words_put(range_profile, item_head(ITEM_NEEDED, (*module)->id));
		words_put(range_profile, item_head(ITEM_END, 0));
		bookmark_take(trace_decoder(trace), range_profile);
	}
	worker->words = NULL;
	worker->last = is_whole ? *range : (struct range_of_stream){ 0 };
	if (!is_whole || worker->budget < 0)
		range_profile->all.count = 0;
	return range_profile->failed ? fail_no_memory(error) : status;
}
