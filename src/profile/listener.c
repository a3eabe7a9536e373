// The plain path of the profile: what each of the decoder's reports does to a thread's counts.
#include "packet/prediction.h"
#include "profile/profile.h"

struct counts *fitted_counts(struct thread_profile *thread)
{
	struct counts *counts = &thread->counts;
	struct graph *graph = thread->profile->trace->graph;
	bool fits = counts->blocks.count >= graph->details.count &&
		    counts->links.count >= graph->links.count &&
		    counts->tallies.count >= graph->modules->functions.count;
	if (unlikely(!fits && !counts_fit(counts, graph)) || unlikely(counts->stack.failed))
		graph->failed = thread->profile->failed = true;
	return graph->failed ? NULL : counts;
}

static void check(struct thread_profile *thread, bool has_memory)
{
	if (unlikely(!has_memory))
		thread->profile->trace->graph->failed = thread->profile->failed = true;
}

static void on_ran(void *context, struct place place, unsigned count, enum way way)
{
	struct thread_profile *thread = context;
	struct counts *counts = fitted_counts(thread);
	if (!counts)
		return;
	const struct block *block = place.block;
	const struct block_detail *detail = block_detail(thread->profile->trace->graph, block);
	counts->stack.now += count;
	if (count == block->instructions && way != WAY_UNKNOWN)
		counts->blocks.items[block->index].ways[way]++;
	else
		counts->stack.failed |=
			!map_count(&counts->cut_blocks, key_of_pair(block->index, count), 1);

	if (block_is_watched(block))
		counts_add_hit(counts, counts_hit_key(counts, detail));
}

/** A stopwatch has no use for sparse timestamps. */
void thread_set_stopwatch(struct thread_profile *thread)
{
	const struct trace *trace = thread->profile->trace;
	const struct timing *timing = &trace_decoder(trace)->tokeniser.timing;
	uint64_t now_ns = timing_is_fine(timing) ? trace_now_ns(trace) : UNKNOWN_TIME;
	stopwatch_advance(&thread->stopwatch, now_ns,
			  timing->is_wall ? thread->counts.stack.spent[SPENT_TICKS] : now_ns);
}

static void on_moved(void *context, const struct move *move)
{
	struct thread_profile *thread = context;
	struct counts *counts = fitted_counts(thread);
	if (!counts)
		return;
	if (counts->stack.stopwatch)
		thread_set_stopwatch(thread);
	counts_add_link(counts, move);
	stack_move(&counts->stack, move);
}

static void on_spent(void *context, spent_t spent)
{
	((struct thread_profile *)context)->counts.stack.spent += spent;
}

struct suspended_stacks *suspended_stacks_at(struct map *stacks, uint64_t key)
{
	return map_ensure_object(stacks, key, sizeof(struct suspended_stacks));
}

static void on_hinted(void *context, uint64_t payload)
{
	struct thread_profile *thread = context;
	struct counts *counts = fitted_counts(thread);
	struct map *forks = &thread->profile->forks;
	if (!counts || hint_is_prediction(payload))
		return;

	check(thread, analysers_call(thread, hint, payload));
	struct suspended_stacks *copy = map_get(forks, hint_value(payload));
	if (hint_kind(payload) == HINT_FORK && !copy) {
		copy = suspended_stacks_at(forks, hint_value(payload));
		counts->stack.failed |= !copy;
		if (copy)
			stack_copy(&counts->stack, copy);
	} else if (hint_kind(payload) == HINT_FORK_CHILD && copy && copy->count) {
		stack_adopt(&counts->stack, copy);
	}
	stack_hint(&counts->stack, payload);
	if (hint_kind(payload) == HINT_RESTART)
		check(thread, analysers_call(thread, end, false));
}

static void on_lost(void *context, enum gap_kind kind)
{
	struct thread_profile *thread = context;
	thread->gaps[kind]++;
	if (!fitted_counts(thread))
		return;
	stack_reset(&thread->counts.stack);
	check(thread, analysers_call(thread, gap, kind));
}

static void on_spun(void *context)
{
	((struct thread_profile *)context)->spins++;
}

static void on_walk_fast(void *context, struct decoder *decoder)
{
	struct counts *counts = fitted_counts(context);
	if (counts && counts->stack.stopwatch)
		counts_walk_in_frame(counts, decoder);
	else if (counts)
		counts_walk_fast(
			counts, decoder,
			&((struct thread_profile *)context)->profile->compiled[decoder->lane]);
}

static void on_reached(void *context, struct code_point point)
{
	struct thread_profile *thread = context;
	check(thread,
	      sampled_stack_follow(&thread->time.stack, &thread->counts.stack) &&
		      time_account_reach(thread, point, trace_now_ns(thread->profile->trace)));
}

static void on_timed(void *context, uint64_t payload)
{
	check(context, time_account_take_hint(context, payload));
}

struct listener profile_listener(const struct profile *profile)
{
	return (struct listener){
		on_ran,
		on_moved,
		on_spent,
		on_hinted,
		on_lost,
		on_spun,
		on_reached,
		on_timed,
		.walk_fast = profile->trace->choice == DECODER_REFERENCE ? NULL : on_walk_fast
	};
}

// With steps, each report goes to the counts, unless nobody wants those, and then to the stepper.

static void step_ran(void *context, struct place place, unsigned count, enum way way)
{
	struct thread_profile *thread = context;
	if (thread->profile->options.steps)
		thread->counts.stack.charged = thread->counts.stack.now += count;
	else
		on_ran(context, place, count, way);
	check(thread,
	      stepper_ran(&thread->stepper, thread->profile->trace->graph, place, count, way));
}

static void step_moved(void *context, const struct move *move)
{
	struct thread_profile *thread = context;
	if (!thread->profile->options.steps)
		thread->profile->counting.moved(context, move);
	if (!thread->stepper.stack || fitted_counts(thread))
		check(thread, stepper_moved(&thread->stepper, move));
}

static void step_spent(void *context, spent_t spent)
{
	on_spent(context, spent);
	((struct thread_profile *)context)->stepper.spent += spent;
}

static void step_hinted(void *context, uint64_t payload)
{
	struct thread_profile *thread = context;
	check(thread, stepper_hinted(&thread->stepper, payload));
	if (!thread->profile->options.steps || thread->stepper.stack)
		thread->profile->counting.hinted(context, payload);
}

static void step_lost(void *context, enum gap_kind kind)
{
	struct thread_profile *thread = context;
	check(thread, stepper_lost(&thread->stepper, kind));
	thread->profile->counting.lost(context, kind);
}

static void step_departed(void *context, struct departure left, uint64_t vaddr, bool ends_trace)
{
	check(context, stepper_departed(&((struct thread_profile *)context)->stepper, left, vaddr,
					ends_trace));
}

static void step_noted(void *context, const struct packet_note *note)
{
	check(context, stepper_noted(&((struct thread_profile *)context)->stepper, note));
}

static void step_fast(void *context, struct decoder *decoder)
{
	struct thread_profile *thread = context;
	if (thread->stepper.stack && (thread->counts.stack.has_hints || !fitted_counts(thread)))
		return;
	check(thread, stepper_walk_fast(&thread->stepper, decoder));
	thread->counts.stack.charged = thread->counts.stack.now =
		thread->stepper.instructions + thread->stepper.pending.count;
}

static bool analyse_step(void *context, struct stepper *stepper, const struct step *step)
{
	(void)context;
	struct thread_profile *thread =
		(void *)((char *)stepper - offsetof(struct thread_profile, stepper));
	return analysers_call(thread, step, step);
}

void profile_listen(struct profile *profile, struct listener counting)
{
	const struct profile_options *options = &profile->options;
	struct trace *trace = profile->trace;
	trace->observer.listener = profile->counting = counting;
	if (!options->steps && !(options->needs & NEEDS_STEPS))
		return;
	profile->sink =
		options->steps ? *options->steps : (struct step_sink){ .step = analyse_step };
	profile->sink.predicts = options->predicts;
	profile->sink.source = &profile->prediction_source;
	trace->graph->ends_at_branches = true;
	trace->observer.listener =
		(struct listener){ step_ran,
				   step_moved,
				   step_spent,
				   step_hinted,
				   step_lost,
				   counting.spun,
				   options->steps ? NULL : counting.reached,
				   options->steps ? NULL : counting.timed,
				   step_departed,
				   step_noted,
				   options->steps && counting.walk_fast ? step_fast : NULL };
}
