// The branch table and the branch history of a full trace, from its steps. The history takes
// branch stacks from the flow, as the hardware would have: of taken branches, newest first.
#include "analysis/profile.h"

struct recent {
	struct branch_run runs[MAX_HISTORY_BRANCHES]; // a ring
	uint64_t count, count_at_sample, instructions_at_sample;
	uint64_t cycles_at_branch, cycles_at_taken;
};

static struct thread_profile *owner_of(struct stepper *stepper)
{
	return (struct thread_profile *)((char *)stepper -
					 offsetof(struct thread_profile, stepper));
}

static uint32_t point_at(struct profile *profile, uint64_t vaddr)
{
	struct decoder *decoder = trace_decoder(profile->trace);
	return branches_point(&profile->branches, decoder->graph, &decoder->view, vaddr);
}

static bool take_sample(struct profile *profile, struct stepper *stepper, uint64_t vaddr,
			uint64_t weight)
{
	struct recent *recent = stepper->context;
	struct branch_run runs[MAX_HISTORY_BRANCHES];
	uint32_t callers[MAX_HISTORY_CALLERS];
	struct history_sample sample = { point_at(profile, vaddr), weight, runs,
					 MIN(recent->count, profile->options.history_depth),
					 callers };
	for (size_t i = 0; i < sample.run_count; i++)
		runs[i] = recent->runs[(recent->count - 1 - i) % MAX_HISTORY_BRANCHES];
	for (const struct frame *frame = owner_of(stepper)->counts.stack.top;
	     frame->kind != FRAME_BASE && sample.caller_count < MAX_HISTORY_CALLERS; frame--) {
		if (frame->kind != FRAME_CALL && frame->kind != FRAME_SIGNAL)
			continue;
		// The byte before a return address is in the call, and so in its source line.
		callers[sample.caller_count] =
			point_at(profile, frame->return_vaddr - (frame->kind == FRAME_CALL));
		if (callers[sample.caller_count] == NO_POINT)
			return false;
		sample.caller_count += frame->return_vaddr != 0;
	}
	recent->count_at_sample = recent->count;
	return sample.point != NO_POINT && history_add(&profile->history, &profile->branches,
						       &profile->trace->modules, &sample);
}

/** Takes a sample at each of the step's instructions that completes a period. */
static bool sample_by_period(struct profile *profile, struct stepper *stepper,
			     const struct step *step)
{
	struct recent *recent = stepper->context;
	uint64_t period = profile->options.history_period;
	if (stepper->instructions + step->count < recent->instructions_at_sample + period)
		return true;
	struct block_cursor cursor = block_first(profile->trace->graph, step->place.block);
	for (unsigned i = 1; i <= step->count; i++, block_advance(&cursor)) {
		if (stepper->instructions + i < recent->instructions_at_sample + period)
			continue;
		recent->instructions_at_sample = stepper->instructions + i;
		if (!take_sample(profile, stepper, step->place.bias + cursor.offset, period))
			return false;
	}
	return true;
}

static bool on_step(void *context, struct stepper *stepper, const struct step *step)
{
	struct profile *profile = context;
	const struct profile_options *options = &profile->options;
	if (!selection_has(options->threads, stepper->thread))
		return true;
	if (!stepper->context && !(stepper->context = calloc(1, sizeof(struct recent))))
		return false;
	if (options->history_depth && options->history_period && step->count &&
	    !sample_by_period(profile, stepper, step))
		return false;
	bool is_aborted = step->flags & BRANCH_ABORT;
	if (!(step->flags & BRANCH) || !step->to || !(step->count || is_aborted))
		return true;

	struct recent *recent = stepper->context;
	uint64_t cycles = stepper->spent[SPENT_CYCLES];
	struct branch_run run = { point_at(profile, step->from), point_at(profile, step->to),
				  step->flags, cycles - recent->cycles_at_branch };
	recent->cycles_at_branch = cycles;
	if (run.from == NO_POINT || run.to == NO_POINT || !branches_add(&profile->branches, &run))
		return false;
	if (!options->history_depth || step->flags & BRANCH_NOT_TAKEN)
		return true;

	run.cycles = cycles - recent->cycles_at_taken;
	recent->cycles_at_taken = cycles;
	recent->runs[recent->count++ % MAX_HISTORY_BRANCHES] = run;
	return options->history_period ||
	       recent->count - recent->count_at_sample < options->history_depth ||
	       take_sample(profile, stepper, step->to, 1);
}

static void on_end(void *context, struct stepper *stepper, bool for_good)
{
	(void)context;
	struct recent *recent = stepper->context;
	if (recent)
		recent->count = recent->count_at_sample = 0;
	if (for_good)
		free(TAKE(stepper->context));
}

static bool on_gap(void *context, struct stepper *stepper, enum gap_kind kind)
{
	(void)kind;
	on_end(context, stepper, false);
	return true;
}

struct step_sink flow_branches_sink(struct profile *profile)
{
	return (struct step_sink){ profile, on_step, .gap = on_gap, .end = on_end };
}
