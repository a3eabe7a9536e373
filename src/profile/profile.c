// A profile's life, and that of its threads.
#include "profile/profile.h"

static bool on_absent(struct trace_thread *traced, const struct absence *absence)
{
	return time_account_take_absence(traced->context, absence);
}

/** Gives a chosen thread, which has no frames, what the analyses need. */
static bool equip(struct thread_profile *thread)
{
	struct profile *profile = thread->profile;
	struct stack *stack = &thread->counts.stack;
	if (!thread_is_chosen(thread) || thread->is_equipped)
		return true;
	thread->is_equipped = true;
	sampled_stack_cut(&thread->time.stack, 0);
	if (profile->options.needs & NEEDS_TREE)
		thread->time.stack.tree = stack->tree = &profile->tables.tree;
	stack->stopwatch = profile->options.needs & NEEDS_STOPWATCH ? &thread->stopwatch : NULL;
	return analysers_start(thread);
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
	struct suspended_stacks *sightings = suspended_stacks_at(&profile->sightings, traced->pid);
	thread->stopwatch = (struct stopwatch){ traced, .now_ns = UNKNOWN_TIME };
	return sightings &&
	       stack_init(&thread->counts.stack, &profile->trace->modules, NULL, sightings) &&
	       equip(thread);
}

/** A thread may have renamed itself since its task began. */
static bool name_task(const struct thread_profile *thread)
{
	struct profile *profile = thread->profile;
	return !thread->process ||
	       task_rename(&profile->tables.tasks.items[thread->task], &profile->tables.tree,
			   &profile->trace->modules,
			   thread_name_at(thread->thread, thread->program, 0, NULL));
}

static bool on_program_entered(void *context, struct trace_thread *traced)
{
	struct profile *profile = context;
	struct thread_profile *thread = traced->context;
	const struct process *process = traced->programs.items[traced->program].process;
	if (!profile->options.roots || !thread || !thread->counts.stack.tree ||
	    thread->process == process)
		return true;
	const struct tree_task *task =
		task_roots_add(&profile->roots, profile->options.roots, &profile->tables,
			       &profile->trace->modules, traced, process);
	if (!task)
		return false;
	thread->process = process;
	thread->program = traced->program;
	thread->task = (size_t)(task - profile->tables.tasks.items);
	sampled_stack_cut(&thread->time.stack, 0);
	thread->time.stack.base_node = task->node;
	stack_set_base(&thread->counts.stack, task->node); // a forked child has frames already
	return name_task(thread);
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
	    (thread_keeps_instructions(thread) &&
	     !counts_add_instructions(counts, graph, FUNCTION_NONE, &profile->tables.instructions)))
		return false;

	struct counts kept = { .stack = { .now = counts->stack.now,
					  .spent = counts->stack.spent,
					  .edges = counts->stack.edges },
			       .watch_hits = counts->watch_hits };
	counts->stack.edges = counts->watch_hits = (struct map){ 0 };
	counts_fini(counts);
	stopwatch_fini(&thread->stopwatch);
	analysers_fini(&thread->analysers);
	sampled_stack_cut(&thread->time.stack, 0);
	vector_fini(&thread->time.stack.frames);
	*counts = kept;
	return true;
}

static void free_thread(struct thread_profile *thread)
{
	stepper_end(&thread->stepper, true);
	counts_fini(&thread->counts);
	stopwatch_fini(&thread->stopwatch);
	analysers_fini(&thread->analysers);
	time_account_fini(&thread->time);
	vector_fini(&thread->final_tallies);
	map_fini(&thread->sampled_branches);
	free(thread);
}

/** An analysis may point at a thread, and a choice of threads must be able to tell them apart. */
static bool may_fold(const struct profile *profile)
{
	vector_each(analyser, &profile->analysers)
		if (analysis_follows_flow(analyser->analysis))
			return false;
	return profile->options.folds_threads && !trace_defers(profile->trace) &&
	       !selection_is_set(profile->options.threads);
}

static bool fold(struct profile *profile, struct trace_thread *traced)
{
	struct thread_profile *thread = traced->context;
	if (!may_fold(profile) || !ended_should_fold(&profile->ended, thread))
		return true;
	if (!ended_fold(&profile->ended, thread))
		return false;
	size_t index = profile->threads.count - 1;
	while (profile->threads.items[index] != thread)
		index--;
	vector_remove(&profile->threads, index);
	free_thread(TAKE(traced->context));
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
	if (!analysers_call(thread, end, for_good) || !name_task(thread))
		return false;
	return for_good ? compact(thread) && fold(context, traced) : equip(thread);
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
	TRY_MEMORY(profile, error);
	profile->trace = trace;
	profile->options = *options;
	if (!analysers_init(profile) || (options->needs & NEEDS_TREE &&
					 !tree_init(&profile->tables.tree, options->max_contexts)))
		return fail_no_memory(error);
	for (size_t lane = 0; lane < MAX_LANES; lane++)
		profile->compiled[lane] =
			(struct compiled){ .counts_blocks = options->needs & NEEDS_INSTRUCTIONS,
					   .is_eager = trace->choice == DECODER_EAGER,
					   .is_refused = trace->choice == DECODER_SCALAR };
	trace->observer = (struct observer){
		.context = profile,
		.thread_started = on_thread_started,
		.program_ended = on_program_ended,
		.program_entered = on_program_entered,
		.mapped = on_mapped,
		.named = on_named,
		.sampled = on_sampled,
		.absent = options->steps ? NULL : on_absent,
	};
	profile_listen(profile, profile_listener(profile));
	*out = TAKE(profile);
	return 0;
}

static void free_stacks(struct map *stacks)
{
	map_each(entry, stacks) {
		if (entry->pointer)
			suspended_fini(entry->pointer);
		free(entry->pointer);
	}
	map_fini(stacks);
}

void profile_free(struct profile *profile)
{
	vector_each(thread, &profile->threads)
		free_thread(*thread);
	ended_fini(&profile->ended);
	shared_times_fini(&profile->times);
	free_stacks(&profile->forks);
	free_stacks(&profile->sightings);
	analysers_fini(&profile->analysers);
	tables_fini(&profile->tables);
	map_fini(&profile->roots.functions);
	vector_fini(&profile->sampling.runs);
	map_fini(&profile->sampling.stretches);
	vector_fini(&profile->threads);
	watches_fini(&profile->watches);
	for (size_t lane = 0; lane < MAX_LANES; lane++)
		compiled_fini(&profile->compiled[lane]);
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
	ended_clear(&profile->ended);
	tree_clear(&profile->tables.tree);
	auto_instruction_counts(&profile->tables.instructions);
	analysers_restart(&profile->analysers);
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
