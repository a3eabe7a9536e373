// Exec gives the addresses, the ELF file what is at them, and Branch the mispredicts. Branch also
// tells of branches within microcode, such as that of div, which are not the program's.
#include "input/gem5/flow.h"

#define MAX_STEPS_IN_FLIGHT 1024 // far more than the branches in any reorder buffer

static int add_step(struct gem5_flow *flow, enum step_kind kind, uint64_t vaddr, uint64_t tick,
		    struct ptsight_error *error)
{
	struct step step = { vaddr, { 0 }, tick, flow->last_line_number, kind };
	return vector_push(&flow->steps, step) ? 0 : fail_no_memory(error);
}

static bool may_lead_to(struct guest_insn insn, uint64_t vaddr)
{
	switch (insn.class) {
	case X86_PLAIN:
	case GUEST_PSEUDO:
		return vaddr == guest_next(insn);
	case X86_CONDITIONAL:
		return vaddr == guest_next(insn) || vaddr == guest_target(insn);
	case X86_JUMP:
	case X86_CALL:
		return vaddr == guest_target(insn);
	case X86_JUMP_INDIRECT:
	case X86_CALL_INDIRECT:
		return vaddr != insn.vaddr; // which is a second try, after a fault
	default:
		return true;
	}
}

static COLD int fail_mismatch(struct gem5_flow *flow, uint64_t vaddr, struct ptsight_error *error)
{
	struct guest_insn last = flow->last;
	const uint64_t ways[] = { guest_next(last), guest_target(last) };
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct guest_insn skipped = guest_insn_at(flow->guest, ways[i]);
		if (may_lead_to(last, ways[i]) && skipped.class == X86_FAR &&
		    guest_next(skipped) == vaddr)
			return fail(error, EBADMSG,
				    "the system call at 0x%lx is left out, as it is without "
				    "ExecFaulting; run gem5 with " GEM5_FLAGS,
				    ways[i]);
	}
	return fail(error, EBADMSG,
		    "the log does not match %s, where 0x%lx (line %lu) cannot lead to 0x%lx; give "
		    "--elf the file that gem5 ran, and run gem5 with " GEM5_FLAGS,
		    flow->guest->path, last.vaddr, flow->last_line_number, vaddr);
}

/** Completes the last instruction, which led to @next. */
static int leave_last(struct gem5_flow *flow, struct guest_insn next, uint64_t tick,
		      struct ptsight_error *error)
{
	struct guest_insn last = flow->last;
	bool leaves = next.class == GUEST_OUTSIDE;
	if (guest_is_branch(last)) {
		struct step *step = vector_last(&flow->steps);
		step->target = next.vaddr;
		step->is_taken = next.vaddr != guest_next(last);
		if (leaves && step->kind != STEP_INDIRECT)
			return fail_mismatch(flow, next.vaddr, error);
		step->kind = leaves ? STEP_LEAVING : step->kind;
		return 0;
	}
	if (last.class == X86_PLAIN)
		return leaves ? fail_mismatch(flow, next.vaddr, error) : 0;
	if (last.class == GUEST_OUTSIDE)
		return leaves ? 0 : add_step(flow, STEP_START, next.vaddr, tick, error);

	// Any address may follow here, so only a leap back in time shows the start of another run.
	if (tick < flow->last_tick / 2)
		return fail(error, EBADMSG,
			    "the time goes back from tick %lu to %lu; give the log of one run",
			    flow->last_tick, tick);
	TRY(add_step(flow, last.class == X86_FAR ? STEP_SYSCALL : STEP_STOP, last.vaddr,
		     flow->last_tick, error));
	vector_last(&flow->steps)->event_tick = flow->event_tick;
	flow->event_tick = 0;
	return leaves ? 0 : add_step(flow, STEP_RESUME, next.vaddr, flow->last_tick, error);
}

static int enter(struct gem5_flow *flow, struct guest_insn insn, uint64_t tick,
		 uint64_t line_number, struct ptsight_error *error)
{
	flow->instructions++;
	flow->shared_ticks += tick == flow->last_tick;
	flow->last = insn;
	flow->last_tick = tick;
	flow->last_line_number = line_number;
	switch (insn.class) {
	case X86_PLAIN:
		return 0;
	case X86_CONDITIONAL:
		return add_step(flow, STEP_CONDITIONAL, insn.vaddr, tick, error);
	case X86_JUMP:
	case X86_CALL:
		return add_step(flow, STEP_DIRECT, insn.vaddr, tick, error);
	case X86_JUMP_INDIRECT:
	case X86_CALL_INDIRECT:
	case X86_RETURN:
		return add_step(flow, STEP_INDIRECT, insn.vaddr, tick, error);
	case GUEST_INVALID:
		return fail(error, EBADMSG,
			    "the log does not match %s, which has no instruction at 0x%lx; give "
			    "--elf the file that gem5 ran, and run gem5 with " GEM5_FLAGS,
			    flow->guest->path, insn.vaddr);
	default:
		flow->system_calls += insn.class == X86_FAR;
		flow->outside += insn.class == GUEST_OUTSIDE;
		flow->pseudo += insn.class == GUEST_PSEUDO;
		return 0;
	}
}

/** An instruction has the tick of its last micro-op, as its own line does where they have none. */
static void prolong_last(struct gem5_flow *flow, uint64_t tick)
{
	flow->last_tick = tick;
	bool has_committed = flow->committed == flow->steps.count;
	if (guest_is_branch(flow->last) && !has_committed)
		vector_last(&flow->steps)->tick = tick;
}

static int take_instruction(struct gem5_flow *flow, const struct gem5_event *event,
			    uint64_t line_number, struct ptsight_error *error)
{
	struct guest_insn insn = guest_insn_at(flow->guest, event->vaddr);
	if (unlikely(!flow->instructions)) {
		flow->last.class = GUEST_OUTSIDE;
		TRY(leave_last(flow, insn, flow->start_tick, error));
		if (flow->may_have_idled && flow->steps.count)
			TRY(add_step(flow, STEP_IDLE, 0, event->tick, error));
	} else if (likely(may_lead_to(flow->last, insn.vaddr))) {
		TRY(leave_last(flow, insn, event->tick, error));
	} else if (insn.vaddr == flow->last.vaddr) {
		// It faulted, as when the stack grows, and is run again.
		prolong_last(flow, event->tick);
		return 0;
	} else {
		return fail_mismatch(flow, insn.vaddr, error);
	}
	return enter(flow, insn, event->tick, line_number, error);
}

static int take_mispredicted(struct gem5_flow *flow, const struct gem5_event *event,
			     struct ptsight_error *error)
{
	// It counts only if it commits, for it may lie on a wrong path itself.
	if (flow->predictor == PREDICTOR_PIPELINED)
		return vector_push(&flow->squashed, event->number) ? 0 : fail_no_memory(error);
	if (guest_is_branch(flow->last) && flow->last.vaddr == event->vaddr)
		vector_last(&flow->steps)->is_mispredicted = true;
	return 0;
}

/** Tells whether the branch @number was mispredicted, and forgets it and all that are older. */
static bool take_squashed(struct gem5_flow *flow, uint64_t number)
{
	bool found = false;
	size_t kept = 0;
	vector_each(squashed, &flow->squashed) {
		found |= *squashed == number;
		if (*squashed > number)
			flow->squashed.items[kept++] = *squashed;
	}
	flow->squashed.count = kept;
	return found;
}

/** Returns the oldest branch that waits for its commit, or NULL. */
static struct step *find_uncommitted(struct gem5_flow *flow)
{
	if (flow->predictor != PREDICTOR_PIPELINED)
		return NULL;
	for (; flow->committed < flow->steps.count; flow->committed++) {
		struct step *step = &flow->steps.items[flow->committed];
		if (step_is_branch(step))
			return step;
		// The log does not say when any other instruction commits.
		if (step->kind > STEP_IDLE)
			step->tick = flow->commit_tick;
	}
	return NULL;
}

static COLD int fail_uncommitted(const struct step *step, struct ptsight_error *error)
{
	return fail(error, EBADMSG,
		    "the branch at 0x%lx (line %lu) has no \"Commit branch\" line; keep the whole "
		    "log of gem5 with " GEM5_FLAGS,
		    step->vaddr, step->line_number);
}

static int take_committed(struct gem5_flow *flow, const struct gem5_event *event,
			  struct ptsight_error *error)
{
	if (flow->predictor != PREDICTOR_PIPELINED)
		return 0;
	bool is_mispredicted = take_squashed(flow, event->number);
	if (!guest_is_branch(guest_insn_at(flow->guest, event->vaddr)))
		return 0;
	struct step *step = find_uncommitted(flow);
	if (step && step->vaddr == event->vaddr) {
		step->tick = flow->commit_tick = event->tick;
		step->is_mispredicted = is_mispredicted;
		flow->committed++;
		return 0;
	}
	// A log that starts in mid-run has no Exec lines of the branches that were under way.
	if (!flow->commit_tick)
		return 0;
	return step ? fail_uncommitted(step, error)
		    : fail(error, EBADMSG,
			   "the branch at 0x%lx has no Exec line; run gem5 with " GEM5_FLAGS,
			   event->vaddr);
}

static int take_event(struct gem5_flow *flow, const struct gem5_event *event, uint64_t line_number,
		      struct ptsight_error *error)
{
	if (event->kind == GEM5_INSTRUCTION || event->kind == GEM5_MICRO_OP) {
		// Without ExecMacro, an instruction's first micro-op stands for it.
		bool starts = event->kind == GEM5_INSTRUCTION ||
			      (!event->number &&
			       !(flow->awaits_micro_ops && event->vaddr == flow->last.vaddr));
		flow->awaits_micro_ops = event->kind == GEM5_INSTRUCTION;
		if (starts)
			return take_instruction(flow, event, line_number, error);
		prolong_last(flow, event->tick);
		return 0;
	}
	if (flow->predictor == PREDICTOR_UNSEEN)
		flow->predictor = event->number ? PREDICTOR_PIPELINED : PREDICTOR_IN_STEP;
	return event->kind == GEM5_COMMITTED ? take_committed(flow, event, error)
					     : take_mispredicted(flow, event, error);
}

/** Fails if more branches wait for their commit than a pipeline could hold. */
static int check_commits(struct gem5_flow *flow, struct ptsight_error *error)
{
	const struct step *step = find_uncommitted(flow);
	return step && flow->steps.count - flow->committed > MAX_STEPS_IN_FLIGHT
		       ? fail_uncommitted(step, error)
		       : 0;
}

int gem5_flow_take(struct gem5_flow *flow, const struct gem5_event *event, uint64_t line_number,
		   struct ptsight_error *error)
{
	TRY(take_event(flow, event, line_number, error));
	return unlikely(flow->steps.count >= FLOW_WINDOW_STEPS) ? check_commits(flow, error) : 0;
}

int gem5_flow_finish(struct gem5_flow *flow, struct ptsight_error *error)
{
	TRY(check_commits(flow, error));
	struct guest_insn last = flow->last;
	flow->last.class = GUEST_OUTSIDE;
	struct step *untold = find_uncommitted(flow);
	if (untold && last.class == X86_FAR)
		return fail_uncommitted(untold, error);
	if (untold || guest_is_branch(last)) {
		flow->steps.count = untold ? flow->committed + 1 : flow->steps.count;
		vector_last(&flow->steps)->kind = STEP_STOP;
		return 0;
	}
	if (last.class == GUEST_OUTSIDE)
		return 0;
	return add_step(flow, last.class == X86_FAR ? STEP_SYSCALL : STEP_STOP,
			last.class == X86_PLAIN ? guest_next(last) : last.vaddr, flow->last_tick,
			error);
}

size_t gem5_flow_settle(struct gem5_flow *flow)
{
	size_t complete = flow->steps.count - guest_is_branch(flow->last);
	if (flow->predictor == PREDICTOR_UNSEEN)
		flow->predictor = PREDICTOR_NONE;
	return find_uncommitted(flow) ? MIN(complete, flow->committed) : complete;
}

void gem5_flow_drop(struct gem5_flow *flow, size_t count)
{
	flow->committed -= MIN(count, flow->committed);
	vector_drop(&flow->steps, count);
}

void gem5_flow_fini(struct gem5_flow *flow)
{
	vector_fini(&flow->steps);
	vector_fini(&flow->squashed);
}
