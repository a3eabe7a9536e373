// From steps and notes to the events that were asked for.
#include "base/text.h"
#include "script/flow/script.h"

#define BUS_CLOCK_MHZ 100

#define EVENT_NAME(script, name) ((script)->session->trace->setup.with_kernel ? name : name ":u")

static COLD struct script_thread *add_thread(const struct script *script, struct stepper *stepper)
{
	struct script_thread *thread = calloc(
		1, sizeof(*thread) + script->itrace.last_branches * sizeof(*thread->branches));
	if (!thread)
		return NULL;
	thread->thread = stepper->thread;
	thread->stack = stepper->stack;
	thread->is_chosen = selection_has(&script->session->selection, stepper->thread);
	thread->branches = (struct last_branch *)(thread + 1);
	return stepper->context = thread;
}

static void read_time(struct script *script, struct decoder *decoder)
{
	uint64_t time_ns = trace_now_ns(script->session->trace);
	script->time_ns = MAX(script->time_ns, time_ns == UINT64_MAX ? 0 : time_ns);
	script->has_time |= time_ns != UINT64_MAX;
	script->tsc = decoder->stamp->tsc;
	script->view = &decoder->view;
	script->cpu = trace_cpu(script->session->trace);
}

/** Also brings the script's time and view up to the event at hand. */
static ALWAYS_INLINE struct script_thread *thread_of(struct script *script, struct stepper *stepper)
{
	struct decoder *decoder = trace_decoder(script->session->trace);
	if (decoder->stamp->tsc != script->tsc || script->view != &decoder->view)
		read_time(script, decoder);
	return likely(stepper->context) ? stepper->context : add_thread(script, stepper);
}

static bool is_shown(const struct script *script, const struct script_thread *thread)
{
	return thread->is_chosen && !script->session->is_before_window &&
	       (!script->graph_functions || thread->graph);
}

static bool is_taken(const struct step *step)
{
	return step->flags & BRANCH && !(step->flags & BRANCH_NOT_TAKEN);
}

static bool is_sampled(const struct script *script, struct script_thread *thread,
		       uint64_t instructions)
{
	const struct itrace *itrace = &script->itrace;
	if (!itrace->period_is_ns)
		return instructions - thread->instructions_at_sample >= itrace->period;
	if (script->time_ns < thread->next_sample_ns)
		return false;
	thread->next_sample_ns = ALIGN_DOWN(script->time_ns, itrace->period) + itrace->period;
	return true;
}

/** Returns whether the step's last instruction was one of those that are sampled. */
static bool sample_instructions(struct script *script, struct script_thread *thread,
				const struct stepper *stepper, const struct step *step)
{
	const struct itrace *itrace = &script->itrace;
	if (!itrace->period_is_ns &&
	    !is_sampled(script, thread, stepper->instructions + step->count))
		return false;
	struct block_cursor next = block_first(script->session->trace->graph, step->place.block);
	bool sampled = false;
	for (unsigned i = 1; i <= step->count; i++) {
		struct block_cursor code = next;
		uint64_t instructions = stepper->instructions + i;
		bool is_last = i == step->count;
		if (!is_last)
			block_advance(&next);
		if (!(sampled = is_sampled(script, thread, instructions)))
			continue;
		struct event_line line = { EVENT_NAME(script, "instructions"),
					   instructions - thread->instructions_at_sample,
					   step->place.bias + code.offset, .code = &code,
					   .flags = is_last ? step->flags
							    : step->flags & BRANCH_IN_TRANSACTION };
		line.addr = is_last && is_taken(step) ? step->to : 0;
		thread->instructions_at_sample = instructions;
		if (is_last && step->took_packet && script->fields & FIELD_IPC)
			cycles_update(script, thread, stepper, CYCLES_AT_EVENT);
		line.ipc = cycles_since(&thread->count, instructions, &thread->instruction_mark);
		if (is_shown(script, thread))
			print_event_line(script, thread, &line);
	}
	return sampled;
}

static bool wants_branch(const struct itrace *itrace, unsigned flags)
{
	if (!itrace->calls && !itrace->returns)
		return itrace->branches;
	return (itrace->calls && flags & (BRANCH_CALL | BRANCH_ASYNCHRONOUS | BRANCH_TRACE_END)) ||
	       (itrace->returns && flags & (BRANCH_RETURN | BRANCH_TRACE_BEGIN));
}

static void print_branch(struct script *script, struct script_thread *thread,
			 const struct stepper *stepper, const struct step *step)
{
	struct block_cursor code;
	struct event_line line = {
		EVENT_NAME(script, "branches"), 1, step->from, step->to, step->flags, true
	};
	if (step->count && script->fields & CODE_FIELDS) {
		code = block_first(script->session->trace->graph, step->place.block);
		code.offset = step->from - step->place.bias;
		line.code = &code;
	}
	if (script->fields & FIELD_IPC)
		line.ipc = cycles_since(&thread->count, stepper->instructions + step->count,
					&thread->branch_mark);
	if (!is_shown(script, thread))
		return;
	if (script->shows_arguments && step->flags & BRANCH_CALL && step->to &&
	    script->arguments.has_calls && label_at(script, step->from)->is_shown)
		line.call = call_arguments_of_call(
			&script->arguments, &script->session->trace->modules, thread->thread->tid,
			label_at(script, step->to)->point.function, script->time_ns);
	print_event_line(script, thread, &line);
}

static bool on_event(void *context, struct stepper *stepper, uint64_t time)
{
	struct script *script = context;
	struct script_thread *thread = thread_of(script, stepper);
	if (!thread)
		return false;
	const char *call =
		call_arguments_at(&script->arguments, thread->thread->tid, time, script->time_ns);
	thread->depth = thread->stack->levels;
	// The event takes the place of the line that says that tracing has stopped.
	if (call && script->stopped_thread == thread && !(script->fields & FIELD_FLAGS))
		output_retract(&script->output);
	if (call && *call && is_shown(script, thread))
		print_event_line(script, thread,
				 &(struct event_line){ EVENT_NAME(script, "branches"), 1,
						       stepper->vaddr, .is_branch = true,
						       .call = call });
	return !script->output.error;
}

static void follow_calls(struct script *script, struct script_thread *thread,
			 struct stepper *stepper, const struct step *step)
{
	// The stack follows a far branch only once it knows where the flow goes on.
	bool is_far = !stepper->move && step->to;
	size_t before = thread->stack->levels;
	stepper_follow(stepper);
	thread->depth = thread->stack->levels + (is_far && step->flags & BRANCH_CALL) -
			(is_far && step->flags & BRANCH_RETURN && before);
	if (unlikely(script->graph_functions != NULL))
		graph_follow(script, thread, step);
}

static void take_branch(struct script *script, struct script_thread *thread,
			struct stepper *stepper, const struct step *step)
{
	if (script->itrace.last_branches) {
		uint64_t cycles = stepper->spent[SPENT_CYCLES];
		thread->branches[thread->branch_count++ % script->itrace.last_branches] =
			(struct last_branch){ step->from, step->to,
					      cycles - thread->cycles_at_branch, step->flags };
		thread->cycles_at_branch = cycles;
	}
	follow_calls(script, thread, stepper, step);

	// Whatever enters a function of --graph-function stands for its call.
	unsigned flags = step->flags | (thread->graph == GRAPH_ENTERING ? BRANCH_CALL : 0);
	if (!script->compact && wants_branch(&script->itrace, flags))
		print_branch(script, thread, stepper, step);
	if (step->flags & BRANCH_ABORT && script->itrace.transactions && is_shown(script, thread))
		print_event_line(script, thread,
				 &(struct event_line){ EVENT_NAME(script, "transactions"), 1,
						       step->from, .flags = step->flags });
	if (script->compact && !is_shown(script, thread) && flags & (BRANCH_CALL | BRANCH_RETURN))
		thread->instructions_at_call = stepper->instructions + step->count;
	else if (script->compact && flags & BRANCH_CALL && step->from && step->to &&
		 (step->to != step->next || thread->graph == GRAPH_ENTERING) &&
		 is_shown(script, thread))
		calls_add(script, thread, step, stepper->instructions + step->count);
	graph_pass(thread);
}

static bool on_step(void *context, struct stepper *stepper, const struct step *step)
{
	struct script *script = context;
	struct script_thread *thread = thread_of(script, stepper);
	if (!thread)
		return false;
	labels_trim(script);

	bool has_ipc = script->fields & FIELD_IPC;
	bool was_sampled = step->count && script->itrace.instructions &&
			   sample_instructions(script, thread, stepper, step);

	if (has_ipc && step->took_packet && !was_sampled)
		cycles_update(script, thread, stepper,
			      step->flags & BRANCH_TRACE_BEGIN ? CYCLES_AT_START
			      : is_taken(step)		       ? CYCLES_AT_EVENT
							       : CYCLES_UNSEEN);
	if (is_taken(step))
		take_branch(script, thread, stepper, step);
	if (has_ipc)
		cycles_pass(script, thread);

	thread->has_run = true;
	uint64_t vaddr = step->to ? step->to : step->from;
	if (script->compact && vaddr && (!step->count || step->flags & BRANCH_TRACE_END))
		thread->last_label = label_at(script, vaddr);
	else
		thread->last_label = NULL;
	return !script->output.error;
}

/** Describes a note as perf does, and returns the name of its event; NULL if none is wanted. */
static const char *describe_note(const struct script *script, const struct packet_note *note,
				 char *text, size_t size)
{
	uint64_t payload = note->payload;
	uint32_t nonturbo = script->session->trace->setup.pt.nonturbo_ratio;
	switch (note->type) {
	case PACKET_PTW:
		snprintf(text, size, " IP: %d payload: %#lx ", note->is_exact, payload);
		return script->itrace.ptwrites ? "ptwrite" : NULL;
	case PACKET_MODE_TSX:

		return script->itrace.transactions && note->is_exact
			       ? EVENT_NAME(script, "transactions")
			       : NULL;
	case PACKET_PSBEND:
		return NULL;
	case PACKET_PSB:
		snprintf(text, size, " psb offs: %#lx", payload);
		break;
	case PACKET_CBR:
		snprintf(text, size,
			 nonturbo ? " cbr: %2lu freq: %4lu MHz (%3lu%%) "
				  : " cbr: %2lu freq: %4lu MHz ",
			 payload & 0xff, (payload & 0xff) * BUS_CLOCK_MHZ,
			 ((payload & 0xff) * 1000 / MAX(nonturbo, 1) + 5) / 10);
		break;
	case PACKET_MWAIT:
		snprintf(text, size, " hints: %#lx extensions: %#lx ", payload & 0xff,
			 payload >> 32 & 3);
		break;
	case PACKET_PWRE:
		snprintf(text, size, " hw: %lu cstate: %lu sub-cstate: %lu ", payload >> 7 & 1,
			 payload >> 12 & 15, payload >> 8 & 15);
		break;
	case PACKET_PWRX:
		snprintf(text, size, " deepest cstate: %lu last cstate: %lu wake reason: %#lx ",
			 payload & 15, payload >> 4 & 15, payload >> 8 & 15);
		break;
	default:
		snprintf(text, size, " IP: %d ", note->is_exact);
	}
	return script->itrace.power ? packet_name(note->type) : NULL;
}

static bool on_note(void *context, struct stepper *stepper, const struct packet_note *note)
{
	const int details_columns = 34;
	struct script *script = context;
	struct script_thread *thread = thread_of(script, stepper);
	if (!thread)
		return false;
	bool is_event =
		note->type != PACKET_PSB && (note->type != PACKET_MODE_TSX || note->is_exact);
	if (script->fields & FIELD_IPC && is_event) {
		cycles_update(script, thread, stepper,
			      trace_decoder(script->session->trace)->state < DECODER_RUNNING
				      ? CYCLES_AT_START
				      : CYCLES_AT_EVENT);
		if (note->type == PACKET_CBR)
			cycles_take_ratio(script, thread, note->payload & 0xff);
		cycles_pass(script, thread);
	}

	char text[96] = "", padded[96];
	const char *name = describe_note(script, note, text, sizeof(text));
	snprintf(padded, sizeof(padded), "%-*s", *text ? details_columns : 0, text);
	if (name && !script->compact && is_shown(script, thread))
		print_event_line(script, thread,
				 &(struct event_line){ name, 1, note->vaddr,
						       .flags = stepper->in_transaction
									? BRANCH_IN_TRANSACTION
									: 0,
						       .details = padded });
	return !script->output.error;
}

static void forget_calls(struct script_thread *thread)
{
	thread->depth = 0;
	thread->graph = GRAPH_OUTSIDE;
	thread->graph_root = (struct frame){ 0 };
	thread->branch_count = 0;
}

static bool on_gap(void *context, struct stepper *stepper, enum gap_kind kind)
{
	struct script *script = context;
	struct script_thread *thread = thread_of(script, stepper);
	if (!thread)
		return false;
	forget_calls(thread);
	if (script->itrace.errors && thread->is_chosen && !script->session->is_before_window)
		print_gap_line(script, thread, stepper->vaddr, kind);
	return !script->output.error;
}

static void on_end(void *context, struct stepper *stepper, bool for_good)
{
	struct script *script = context;
	struct script_thread *thread = stepper->context;
	if (!thread)
		return;
	thread->depth = thread->stack->levels;
	// The threads that are left after a window of time have not ended there.
	bool is_cut_off = for_good && script->session->window.until_ns;
	if (script->compact && script->output.out && is_shown(script, thread) && thread->has_run &&
	    !is_cut_off && stepper->vaddr)
		calls_remark(script, thread, thread->last_label ? "ends at " : "ends",
			     thread->last_label);
	thread->has_run = false;
	forget_calls(thread);
	if (for_good)
		free(TAKE(stepper->context));
}

struct step_sink script_sink(struct script *script)
{
	const struct itrace *itrace = &script->itrace;
	unsigned wanted = BRANCH_CALL | BRANCH_RETURN | (script->graph_functions ? TAIL_JUMPS : 0);
	if (itrace->instructions || script->fields & FIELD_IPC)
		wanted = ALL_STEPS;
	else if (itrace->last_branches || (wants_branch(itrace, BRANCH) && !script->compact))
		wanted = BRANCH;
	return (struct step_sink){ script,
				   on_step,
				   on_note,
				   on_gap,
				   on_end,
				   wanted,
				   .event = script->shows_arguments ? on_event : NULL,
				   .wants_stack = true };
}

bool script_take_sample(void *context, const struct trace_thread *traced, struct view *view,
			const struct record *sample)
{
	struct script *script = context;
	if (!selection_has(&script->session->selection, traced))
		return true;
	struct last_branch branches[MAX_LAST_BRANCHES];
	size_t count = MIN(sample->sample.branch_count, MAX_LAST_BRANCHES);
	for (size_t i = 0; i < count; i++) {
		struct perf_branch_entry entry;
		memcpy(&entry, sample->sample.branches + i * sizeof(entry), sizeof(entry));
		branches[count - 1 - i] = (struct last_branch){ entry.from, entry.to, entry.cycles,
								branch_entry_flags(&entry) };
	}
	struct script_thread thread = { traced, .branches = branches, .branch_count = count };
	script->itrace.last_branches = MAX_LAST_BRANCHES;
	script->view = view;
	script->time_ns = sample->time_ns;
	script->cpu = sample->sample.cpu;
	labels_trim(script);
	print_event_line(script, &thread,
			 &(struct event_line){ script->sample_name, sample->sample.period,
					       sample->sample.ip });
	return !script->output.error;
}
