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
	case GUEST_HALT:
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

static struct guest_insn insn_at(struct gem5_flow *flow, uint64_t vaddr)
{
	return guest_insn_at(flow->guest, flow->space, vaddr);
}

/** Returns the name of the file that has the code at @vaddr. */
static const char *file_at(const struct gem5_flow *flow, uint64_t vaddr)
{
	return guest_mapping_at(flow->guest, flow->space, vaddr)->file->name;
}

static COLD int fail_mismatch(struct gem5_flow *flow, uint64_t vaddr, struct ptsight_error *error)
{
	struct guest_insn last = flow->last;
	const uint64_t ways[] = { guest_next(last), guest_target(last) };
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct guest_insn skipped = insn_at(flow, ways[i]);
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
		    file_at(flow, last.vaddr), last.vaddr, flow->last_line_number, vaddr);
}

static int add_stop(struct gem5_flow *flow, enum step_kind kind, uint64_t vaddr,
		    struct ptsight_error *error)
{
	TRY(add_step(flow, kind, vaddr, flow->last_tick, error));
	vector_last(&flow->steps)->hint = flow->hint;
	flow->hint = 0;
	return 0;
}

/** Stops the flow after its last instruction, without knowing where that led. */
static int stop_after_last(struct gem5_flow *flow, struct ptsight_error *error)
{
	struct guest_insn last = flow->last;
	flow->last = (struct guest_insn){ .class = GUEST_OUTSIDE };
	if (last.class == GUEST_OUTSIDE)
		return 0;
	if (last.class == X86_JUMP || last.class == X86_CALL)
		return add_stop(flow, STEP_STOP, guest_target(last), error);
	if (guest_is_branch(last))
		flow->steps.count--;
	flow->committed = MIN(flow->committed, flow->steps.count);
	if (guest_is_branch(last) || last.class == X86_FAR)
		return add_stop(flow, STEP_SYSCALL, last.vaddr, error);
	return add_stop(flow, STEP_STOP, last.class == GUEST_PSEUDO ? last.vaddr : guest_next(last),
			error);
}

int gem5_flow_lose(struct gem5_flow *flow, struct ptsight_error *error)
{
	TRY(stop_after_last(flow, error));
	return add_step(flow, STEP_LOST, 0, flow->last_tick, error);
}

/** The kernel patches itself, whereas a file that does not fit is the wrong one. */
static COLD int take_misfit(struct gem5_flow *flow, uint64_t vaddr, struct ptsight_error *error)
{
	if (!is_kernel_address(flow->last.vaddr))
		return fail_mismatch(flow, vaddr, error);
	flow->first_misfit = flow->misfits++ ? flow->first_misfit : flow->last.vaddr;
	return gem5_flow_lose(flow, error);
}

static int leave_branch(struct gem5_flow *flow, struct guest_insn next, struct ptsight_error *error)
{
	struct step *step = vector_last(&flow->steps);
	step->target = next.vaddr;
	step->is_taken = next.vaddr != guest_next(flow->last);
	if (next.class != GUEST_OUTSIDE)
		return 0;
	if (step->kind != STEP_INDIRECT)
		return flow->has_kernel ? gem5_flow_lose(flow, error)
					: fail_mismatch(flow, next.vaddr, error);
	step->kind = STEP_LEAVING;
	return 0;
}

/** Ends the last instruction, which has led to @next at @tick. */
static int leave_last(struct gem5_flow *flow, struct guest_insn next, uint64_t tick,
		      struct ptsight_error *error)
{
	struct guest_insn last = flow->last;
	bool leaves = next.class == GUEST_OUTSIDE;
	if (guest_is_branch(last))
		return leave_branch(flow, next, error);
	if (last.class == GUEST_OUTSIDE)
		return leaves ? 0 : add_step(flow, STEP_START, next.vaddr, tick, error);
	if (leaves && flow->has_kernel)
		return gem5_flow_lose(flow, error);
	if (last.class == X86_PLAIN)
		return leaves ? fail_mismatch(flow, next.vaddr, error) : 0;

	// Any address may follow here, so only a leap back in time shows the start of another run.
	if (tick < flow->last_tick / 2)
		return fail(error, EBADMSG,
			    "the time goes back from tick %lu to %lu; give the log of one run",
			    flow->last_tick, tick);
	if (last.class == X86_FAR && flow->has_kernel) {
		TRY(add_step(flow, STEP_FAR, last.vaddr, flow->last_tick, error));
		vector_last(&flow->steps)->target = next.vaddr;
		return 0;
	}
	TRY(stop_after_last(flow, error));
	if (last.class == GUEST_HALT)
		return add_step(flow, STEP_START, next.vaddr, tick, error);
	return leaves ? 0 : add_step(flow, STEP_RESUME, next.vaddr, flow->last_tick, error);
}

static void stand_before(struct gem5_flow *flow, struct guest_insn insn)
{
	flow->last = (struct guest_insn){ insn.vaddr, .class = insn.class == GUEST_OUTSIDE
								       ? GUEST_OUTSIDE
								       : X86_PLAIN };
}

static int reach(struct gem5_flow *flow, uint64_t vaddr, uint64_t tick, struct ptsight_error *error)
{
	struct guest_insn insn = insn_at(flow, vaddr);
	if (!may_lead_to(flow->last, vaddr))
		TRY(take_misfit(flow, vaddr, error));
	TRY(leave_last(flow, insn, tick, error));
	stand_before(flow, insn);
	return 0;
}

/** Tells whether the last instruction has been logged, as a fault in its last micro-op is. */
static bool has_faulted_at(const struct gem5_flow *flow, uint64_t vaddr)
{
	return flow->last.vaddr == vaddr && !guest_is_branch(flow->last) &&
	       flow->last.class != X86_FAR &&
	       (flow->last.length || flow->last.class == GUEST_OUTSIDE);
}

bool gem5_flow_may_reach(const struct gem5_flow *flow, uint64_t vaddr)
{
	return may_lead_to(flow->last, vaddr) || flow->last.vaddr == vaddr;
}

int gem5_flow_interrupt(struct gem5_flow *flow, uint64_t vaddr, uint64_t handler, uint64_t tick,
			struct ptsight_error *error)
{
	if (has_faulted_at(flow, vaddr)) {
		flow->instructions--;
		flow->outside -= flow->last.class == GUEST_OUTSIDE;
		flow->pseudo -= flow->last.class == GUEST_PSEUDO;
		stand_before(flow, flow->last);
	} else if (flow->last.vaddr == vaddr && guest_is_branch(flow->last)) {
		flow->last.class = X86_RETURN; // which may lead anywhere, as this one has to itself
	}
	flow->interrupts++;
	TRY(reach(flow, vaddr, tick, error));
	if (flow->last.class == GUEST_OUTSIDE)
		return 0;
	TRY(add_step(flow, STEP_INTERRUPT, vaddr, tick, error));
	vector_last(&flow->steps)->target = handler;
	flow->last.vaddr = handler;
	flow->last_tick = MAX(flow->last_tick, tick);
	return 0;
}

int gem5_flow_stop(struct gem5_flow *flow, uint64_t vaddr, uint64_t hint,
		   struct ptsight_error *error)
{
	if (flow->last.class != X86_FAR)
		TRY(reach(flow, vaddr, flow->last_tick, error));
	flow->hint = hint;
	TRY(stop_after_last(flow, error));
	flow->hint = 0;
	return 0;
}

int gem5_flow_go_on(struct gem5_flow *flow, enum step_kind kind, uint64_t vaddr,
		    struct ptsight_error *error)
{
	stand_before(flow, insn_at(flow, vaddr));
	return flow->last.class == GUEST_OUTSIDE
		       ? gem5_flow_lose(flow, error)
		       : add_step(flow, kind, vaddr, flow->last_tick, error);
}

static void count_outside(struct gem5_flow *flow, uint64_t vaddr)
{
	const struct guest_mapping *mapping = guest_mapping_at(flow->guest, flow->space, vaddr);
	flow->outside++;
	if (mapping && mapping->file)
		mapping->file->missed++;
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
			    file_at(flow, insn.vaddr), insn.vaddr);
	default:
		flow->system_calls += insn.class == X86_FAR;
		flow->pseudo += insn.class == GUEST_PSEUDO;
		if (insn.class == GUEST_OUTSIDE)
			count_outside(flow, insn.vaddr);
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
	struct guest_insn insn = insn_at(flow, event->vaddr);
	if (unlikely(insn.class == GUEST_INVALID && is_kernel_address(insn.vaddr)))
		insn.class = GUEST_OUTSIDE;
	if (unlikely(flow->has_new_thread)) {
		flow->has_new_thread = false;
		flow->last.class = GUEST_OUTSIDE;
		TRY(leave_last(flow, insn, flow->start_tick, error));
		if (flow->may_have_idled && insn.class != GUEST_OUTSIDE)
			TRY(add_step(flow, STEP_IDLE, 0, event->tick, error));
	} else if (likely(may_lead_to(flow->last, insn.vaddr))) {
		TRY(leave_last(flow, insn, event->tick, error));
	} else if (insn.vaddr == flow->last.vaddr) {
		// It faulted, as when the stack grows, and is run again.
		prolong_last(flow, event->tick);
		return 0;
	} else {
		TRY(take_misfit(flow, insn.vaddr, error));
		TRY(leave_last(flow, insn, event->tick, error));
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
		if (step->kind >= STEP_ENTER)
			step->tick = flow->commit_tick;
		else if (flow->has_kernel)
			flow->commit_tick = step->tick = MAX(flow->commit_tick, step->tick);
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
	struct step *step = find_uncommitted(flow);
	if (step && step->vaddr == event->vaddr) {
		step->tick = flow->commit_tick = event->tick;
		step->is_mispredicted = is_mispredicted;
		flow->committed++;
		return 0;
	}
	// A log that starts in mid-run has no Exec lines of the branches that were under way, and
	// the microcode of an interrupt has the address of whatever was to run.
	if (!flow->commit_tick || flow->has_kernel || !guest_is_branch(insn_at(flow, event->vaddr)))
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
	flow->is_finished = true;
	struct step *untold = find_uncommitted(flow);
	if (flow->has_kernel) {
		// A core that is switched out has retired them all, but does not tell of the last.
		TRY(stop_after_last(flow, error));
		for (; (untold = find_uncommitted(flow)); flow->committed++)
			untold->tick = flow->commit_tick;
		return 0;
	}
	if (untold && flow->last.class == X86_FAR)
		return fail_uncommitted(untold, error);
	if (!untold && !guest_is_branch(flow->last))
		return stop_after_last(flow, error);
	flow->last.class = GUEST_OUTSIDE;
	flow->steps.count = untold ? flow->committed + 1 : flow->steps.count;
	struct step *step = vector_last(&flow->steps);
	*step = (struct step){ step->vaddr, .tick = step->tick, .kind = STEP_STOP };
	return 0;
}

size_t gem5_flow_settle(struct gem5_flow *flow)
{
	size_t complete = flow->steps.count - guest_is_branch(flow->last);
	if (flow->predictor == PREDICTOR_UNSEEN) {
		if (!flow->is_finished && complete <= MAX_STEPS_IN_FLIGHT)
			return 0;
		flow->predictor = PREDICTOR_NONE;
	}
	return find_uncommitted(flow) ? MIN(complete, flow->committed) : complete;
}

void gem5_flow_drop(struct gem5_flow *flow, size_t count)
{
	flow->committed -= MIN(count, flow->committed);
	flow->dropped += count;
	vector_drop(&flow->steps, count);
}

void gem5_flow_fini(struct gem5_flow *flow)
{
	vector_fini(&flow->steps);
	vector_fini(&flow->squashed);
}
