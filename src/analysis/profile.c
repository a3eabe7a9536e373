// The plain path of the profile: what each of the decoder's reports does to a thread's counts.
#include "analysis/profile.h"

#include "packet/prediction.h"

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
static void set_stopwatch(struct thread_profile *thread)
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
		set_stopwatch(thread);
	counts_add_link(counts, move);
	stack_move(&counts->stack, move);
}

static void on_spent(void *context, spent_t spent)
{
	((struct thread_profile *)context)->counts.stack.spent += spent;
}

static struct suspended_stacks *suspended_of(struct map *fork_stacks, uint64_t key)
{
	struct map_entry *entry = map_ensure(fork_stacks, key);
	if (entry && !entry->pointer)
		entry->pointer = calloc(1, sizeof(struct suspended_stacks));
	return entry ? entry->pointer : NULL;
}

static void free_fork_stacks(struct map *fork_stacks)
{
	map_each(entry, fork_stacks) {
		if (entry->pointer)
			suspended_fini(entry->pointer);
		free(entry->pointer);
	}
	map_fini(fork_stacks);
}

static void on_hinted(void *context, uint64_t payload)
{
	struct thread_profile *thread = context;
	struct counts *counts = fitted_counts(thread);
	struct map *forks = &thread->profile->forks;
	if (!counts || hint_is_prediction(payload))
		return;

	const struct profile_options *options = &thread->profile->options;
	if (hint_kind(payload) == HINT_EVENT && options->reached_event)
		counts->stack.failed |=
			!options->reached_event(options->context, thread, hint_value(payload));

	struct suspended_stacks *copy = map_get(forks, hint_value(payload));
	if (hint_kind(payload) == HINT_FORK && !copy) {
		copy = suspended_of(forks, hint_value(payload));
		counts->stack.failed |= !copy;
		if (copy)
			stack_copy(&counts->stack, copy);
	} else if (hint_kind(payload) == HINT_FORK_CHILD && copy && copy->count) {
		stack_adopt(&counts->stack, copy);
	}
	stack_hint(&counts->stack, payload);
}

static void on_lost(void *context, enum gap_kind kind)
{
	struct thread_profile *thread = context;
	thread->gaps[kind]++;
	if (!fitted_counts(thread))
		return;
	struct stack *stack = &thread->counts.stack;
	stack_reset(stack);
	if (thread->stopwatch.lane)
		stack->failed = stack->failed || !lane_lose(thread->stopwatch.lane, kind);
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
		counts_walk_fast(counts, decoder,
				 &((struct thread_profile *)context)->profile->compiled);
}

static void check(struct thread_profile *thread, bool has_memory)
{
	if (unlikely(!has_memory))
		thread->profile->trace->graph->failed = thread->profile->failed = true;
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

static bool on_absent(struct trace_thread *traced, const struct absence *absence)
{
	return time_account_take_absence(traced->context, absence);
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
		on_moved(context, move);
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
	stepper_hinted(&thread->stepper, payload);
	if (!thread->profile->options.steps || thread->stepper.stack)
		on_hinted(context, payload);
}

static void step_lost(void *context, enum gap_kind kind)
{
	check(context, stepper_lost(&((struct thread_profile *)context)->stepper, kind));
	on_lost(context, kind);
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

static bool on_thread_started(void *context, struct trace_thread *traced)
{
	struct profile *profile = context;
	struct thread_profile *thread = calloc(1, sizeof(*thread));
	if (!thread || !vector_push(&profile->threads, thread)) {
		free(thread);
		return false;
	}
	thread->profile = profile;
	thread->thread = traced;
	thread->stepper = (struct stepper){ traced, &profile->sink };
	thread->stepper.stack = profile->sink.wants_stack ? &thread->counts.stack : NULL;
	traced->context = thread;
	bool in_tree =
		profile->options.with_tree && selection_has(profile->options.threads, traced);
	struct suspended_stacks *sightings = suspended_of(&profile->sightings, traced->pid);
	if (!sightings || !stack_init(&thread->counts.stack, &profile->trace->modules,
				      in_tree ? &profile->tree : NULL, sightings))
		return false;
	thread->time.stack.tree = thread->counts.stack.tree;
	thread->stopwatch =
		(struct stopwatch){ traced, &profile->durations, &profile->slowest, UNKNOWN_TIME };
	if (!profile->options.times_calls || !selection_has(profile->options.threads, traced))
		return true;
	thread->counts.stack.stopwatch = &thread->stopwatch;
	return !profile->options.timeline ||
	       (thread->stopwatch.lane = timeline_add_lane(profile->options.timeline, traced));
}

/** Keeps only what summaries need: a run may have had many thousands of threads. */
static bool compact(struct thread_profile *thread)
{
	struct counts *counts = &thread->counts;
	for (uint32_t id = 0; id < counts->tallies.count; id++)
		if (id != FUNCTION_NONE && !tally_is_zero(&counts->tallies.items[id]) &&
		    !vector_push(&thread->final_tallies,
				 (struct function_tally){ id, counts->tallies.items[id] }))
			return false;
	struct profile *profile = thread->profile;
	const struct graph *graph = profile->trace->graph;
	if (!counts_add_fast_edges(counts, graph, &counts->stack.edges) ||
	    (profile->options.with_instructions &&
	     selection_has(profile->options.threads, thread->thread) &&
	     !counts_add_instructions(counts, graph, FUNCTION_NONE, &profile->instructions)))
		return false;

	struct counts kept = { .stack = { .now = counts->stack.now,
					  .spent = counts->stack.spent,
					  .edges = counts->stack.edges },
			       .watch_hits = counts->watch_hits };
	counts->stack.edges = counts->watch_hits = (struct map){ 0 };
	counts_fini(counts);
	stopwatch_fini(&thread->stopwatch);
	sampled_stack_cut(&thread->time.stack, 0);
	vector_fini(&thread->time.stack.frames);
	*counts = kept;
	return true;
}

static void keep_crash_stack(struct crash_stack *kept, const struct stack *stack)
{
	kept->depth = 0;
	for (const struct frame *frame = stack->top; frame > stack->frames; frame--)
		if (kept->depth++ < CRASH_STACK_FRAMES)
			kept->functions[kept->depth - 1] = frame->function;
}

static bool on_program_ended(void *context, struct trace_thread *traced, bool for_good)
{
	struct thread_profile *thread = traced->context;
	struct stack *stack = &thread->counts.stack;
	uint64_t until_ns = ((struct profile *)context)->window.until_ns;
	stepper_end(&thread->stepper, for_good);
	if (!fitted_counts(thread))
		return false;
	// A thread that is known to outlive --time has had these frames up to its end.
	if (for_good && until_ns && traced->end_ns > until_ns && traced->end_ns != UINT64_MAX)
		thread->stopwatch.now_ns = until_ns;
	const struct ending *ending = &thread->profile->trace->completeness.ending;
	if (for_good && !until_ns && ending->signal && ending->tid == traced->tid)
		keep_crash_stack(&thread->profile->crash_stack, stack);
	stack_reset(stack);
	if (for_good && thread->stopwatch.lane &&
	    (stack->failed || !lane_end(thread->stopwatch.lane)))
		return false;
	return !for_good || compact(thread);
}

static bool on_mapped(void *context, const struct mapping *mapping)
{
	struct profile *profile = context;
	return !profile->watches.all.count ||
	       watches_resolve(&profile->watches, profile->trace->graph, mapping);
}

static bool on_named(void *context, const struct jit_name *name)
{
	struct profile *profile = context;
	return watches_resolve_name(&profile->watches, profile->trace->graph, name);
}

static bool on_sampled(void *context, struct trace_thread *traced, struct view *view,
		       const struct record *sample)
{
	struct profile *profile = context;
	struct time_window *window = &profile->window;
	window_anchor(window, sample->time_ns);
	if (sample->time_ns < window->from_ns ||
	    (window->until_ns && sample->time_ns > window->until_ns))
		return true;
	profile->trace->facts.samples++;
	((struct thread_profile *)traced->context)->samples++;
	trace_note_time(profile->trace, sample->time_ns ? sample->time_ns : UINT64_MAX);
	if (profile->options.sampled)
		return profile->options.sampled(profile->sink.context, traced, view, sample);
	return profile_add_sample(traced->context, view, sample);
}

int profile_new(struct trace *trace, const struct profile_options *options, struct profile **out,
		struct ptsight_error *error)
{
	AUTO(profile) struct profile *profile = calloc(1, sizeof(*profile));
	if (!profile || (options->with_tree && !tree_init(&profile->tree, options->max_contexts)))
		return fail_no_memory(error);
	profile->trace = trace;
	profile->options = *options;
	profile->compiled.counts_blocks = options->with_instructions;
	profile->compiled.is_eager = trace->choice == DECODER_EAGER;
	profile->compiled.is_refused = trace->choice == DECODER_SCALAR;
	profile->slowest = (struct slowest){ options->slowest, options->slowest_limit };
	trace->observer = (struct observer){
		.context = profile,
		.listener = { on_ran, on_moved, on_spent, on_hinted, on_lost, on_spun, on_reached,
			      on_timed,
			      .walk_fast =
				      trace->choice == DECODER_REFERENCE ? NULL : on_walk_fast },
		.thread_started = on_thread_started,
		.program_ended = on_program_ended,
		.mapped = on_mapped,
		.named = on_named,
		.sampled = on_sampled,
		.absent = options->steps ? NULL : on_absent,
	};
	profile->history.max_nodes = options->max_contexts;
	profile->history.is_inverted = options->history_is_inverted;
	if (options->steps || options->with_branches || options->history_depth) {
		profile->sink = options->steps ? *options->steps : flow_branches_sink(profile);
		profile->sink.predicts = options->predicts;
		profile->sink.source = &profile->prediction_source;
		trace->graph->ends_at_branches = true;
		trace->observer.listener = (struct listener){
			step_ran,
			step_moved,
			step_spent,
			step_hinted,
			step_lost,
			on_spun,
			options->steps ? NULL : on_reached,
			options->steps ? NULL : on_timed,
			step_departed,
			step_noted,
			options->steps && trace->choice != DECODER_REFERENCE ? step_fast : NULL
		};
	}
	*out = TAKE(profile);
	return 0;
}

void profile_free(struct profile *profile)
{
	vector_each(thread, &profile->threads) {
		stepper_end(&(*thread)->stepper, true);
		counts_fini(&(*thread)->counts);
		stopwatch_fini(&(*thread)->stopwatch);
		time_account_fini(&(*thread)->time);
		vector_fini(&(*thread)->final_tallies);
		map_fini(&(*thread)->sampled_branches);
		free(*thread);
	}
	shared_times_fini(&profile->times);
	free_fork_stacks(&profile->forks);
	free_fork_stacks(&profile->sightings);
	auto_instruction_counts(&profile->instructions);
	branches_fini(&profile->branches);
	history_fini(&profile->history);
	durations_fini(&profile->durations);
	slowest_clear(&profile->slowest);
	vector_fini(&profile->runs);
	map_fini(&profile->stretches);
	map_fini(&profile->stretch_runs);
	vector_fini(&profile->threads);
	watches_fini(&profile->watches);
	tree_fini(&profile->tree);
	compiled_fini(&profile->compiled);
	free(profile);
}

void profile_clear(struct profile *profile)
{
	vector_each(each, &profile->threads) {
		struct thread_profile *thread = *each;
		counts_clear(&thread->counts);
		stopwatch_restart(&thread->stopwatch);
		memset(thread->gaps, 0, sizeof(thread->gaps));
		thread->spins = thread->final_tallies.count = 0;
	}
	tree_clear(&profile->tree);
	if (profile->options.timeline)
		timeline_restart(profile->options.timeline, profile->window.from_ns);
	auto_instruction_counts(&profile->instructions);
	map_fini(&profile->branches.by_ends);
	profile->branches.all.count = 0;
	durations_fini(&profile->durations);
	slowest_clear(&profile->slowest);
	history_fini(&profile->history);
	map_fini(&profile->times.busy_by_period);
	profile->times.busy_ns = 0;
	profile->trace->facts.has_time = false;
	vector_each(thread, &profile->threads)
		time_account_clear(*thread, profile->window.from_ns);
}

int profile_check(const struct profile *profile, struct ptsight_error *error)
{
	if (!profile->failed)
		return 0;
	return fail(error, ENOMEM, "out of memory, or a call stack is more than %u frames deep",
		    MAX_STACK_FRAMES);
}
