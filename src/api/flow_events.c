// From steps to public events, which wait in a queue: the decoder cannot stop at any one of them.
#include "api/events.h"

#define DIVERTING                                                                \
	(BRANCH_SYSTEM | BRANCH_ASYNCHRONOUS | BRANCH_INTERRUPT | BRANCH_ABORT | \
	 BRANCH_TRACE_BEGIN | BRANCH_VM_ENTRY)

static enum ptsight_kind kind_of(unsigned flags)
{
	return flags & DIVERTING       ? PTSIGHT_KIND_DIVERSION
	       : flags & BRANCH_CALL   ? PTSIGHT_KIND_CALL
	       : flags & BRANCH_RETURN ? PTSIGHT_KIND_RETURN
				       : PTSIGHT_KIND_JUMP;
}

static uint32_t public_flags(unsigned flags)
{
	return (flags & BRANCH_CONDITIONAL ? PTSIGHT_FLAG_CONDITIONAL : 0) |
	       (flags & BRANCH_INDIRECT ? PTSIGHT_FLAG_INDIRECT : 0) |
	       (flags & BRANCH_SYSTEM ? PTSIGHT_FLAG_SYSTEM : 0) |
	       (flags & (BRANCH_ASYNCHRONOUS | BRANCH_ABORT) ? PTSIGHT_FLAG_ASYNCHRONOUS : 0) |
	       (flags & BRANCH_TRACE_BEGIN ? PTSIGHT_FLAG_TRACE_BEGIN : 0) |
	       (flags & BRANCH_TRACE_END ? PTSIGHT_FLAG_TRACE_END : 0);
}

static COLD struct ptsight_place locate(struct trace *trace, struct view *view, uint64_t vaddr)
{
	struct code_point point = graph_locate(trace->graph, view, vaddr);
	const struct function *function = &trace->modules.functions.items[point.function];
	struct ptsight_place place = { vaddr, function->module ? function->module->name : NULL };
	if (function_start_is_known(function)) {
		place.function = function_name(&trace->modules, point.function);
		place.function_offset = (int64_t)(point.module_vaddr - function->vaddr);
	}
	return place;
}

static struct ptsight_place place_at(struct flow_events *flow, uint64_t vaddr)
{
	struct trace *trace = flow->reading->session.trace;
	struct view *view = &trace_decoder(trace)->view;
	if (!vaddr || !view->space)
		return (struct ptsight_place){ figure_if(vaddr, vaddr) };
	struct cached_place *cached = &flow->places[hash_u64(vaddr) % PLACE_CACHE_ENTRIES];
	uint64_t naming = graph_naming(trace->graph, view, vaddr);
	if (unlikely(cached->place.vaddr != vaddr || cached->naming != naming))
		*cached = (struct cached_place){ naming, locate(trace, view, vaddr) };
	return cached->place;
}

/** Adds an event of the thread, at the decoder's time. Returns NULL without memory. */
static struct ptsight_event *add_event(struct flow_events *flow, const struct stepper *stepper,
				       enum ptsight_kind kind)
{
	const struct trace *trace = flow->reading->session.trace;
	uint64_t now_ns = trace_now_ns(trace);
	if (flow->time_ns == PTSIGHT_UNKNOWN || (now_ns != UINT64_MAX && now_ns > flow->time_ns))
		flow->time_ns = now_ns;
	if (!vector_push(&flow->queue, blank_event(kind)))
		return NULL;
	struct ptsight_event *event = vector_last(&flow->queue);
	event->pid = stepper->thread->pid;
	event->tid = stepper->thread->tid;
	event->cpu = trace_cpu(trace);
	event->time_ns = flow->time_ns;
	event->instructions = stepper->instructions;
	return event;
}

static bool is_chosen(const struct flow_events *flow, const struct stepper *stepper)
{
	return selection_has(&flow->reading->session.selection, stepper->thread);
}

static bool on_step(void *context, struct stepper *stepper, const struct step *step)
{
	struct flow_events *flow = context;
	enum ptsight_kind kind = kind_of(step->flags);
	if (!(step->flags & BRANCH) || step->flags & BRANCH_NOT_TAKEN || !(kind & flow->kinds) ||
	    !is_chosen(flow, stepper))
		return true;
	struct ptsight_event *event = add_event(flow, stepper, kind);
	if (!event)
		return false;
	event->flags = public_flags(step->flags);
	event->instructions += step->count;
	event->from = place_at(flow, step->from);
	event->to = place_at(flow, step->to);
	return true;
}

static bool on_gap(void *context, struct stepper *stepper, enum gap_kind kind)
{
	struct flow_events *flow = context;
	if (!is_chosen(flow, stepper))
		return true;
	struct ptsight_event *event = add_event(flow, stepper, PTSIGHT_KIND_GAP);
	if (!event)
		return false;
	event->name = gap_key(kind);
	event->reason = gap_explain(kind, trace_decoder(flow->reading->session.trace));
	event->from = place_at(flow, stepper->vaddr);
	return true;
}

int flow_events_open(struct flow_events *flow, struct reading *reading, unsigned kinds,
		     struct ptsight_error *error)
{
	struct session *session = &reading->session;
	flow->reading = reading;
	flow->kinds = kinds;
	flow->time_ns = PTSIGHT_UNKNOWN;
	flow->sink = (struct step_sink){ flow, on_step, .gap = on_gap,
					 .wanted = kinds & PTSIGHT_KIND_JUMP
							   ? BRANCH
							   : BRANCH_CALL | BRANCH_RETURN };
	session->merges = true;
	session->profile_options.steps = &flow->sink;
	TRY(session_open(session, error));
	TRY(reading_need_flow(reading, error));
	session->trace->plan.step_bytes = STEP_BYTES;
	flow->has_more = true;
	return 0;
}

/** Adds the gaps that belong to no thread, and so to no place among the events. */
static int add_last_gaps(struct flow_events *flow, struct ptsight_error *error)
{
	const struct trace *trace = flow->reading->session.trace;
	for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++) {
		struct ptsight_event event = blank_event(PTSIGHT_KIND_GAP);
		event.name = gap_key(kind);
		event.reason = kind == GAP_LOST && trace->facts.loss_reason
				       ? trace->facts.loss_reason
				       : gap_explain(kind, NULL);
		for (uint64_t i = 0; i < trace->gaps[kind]; i++)
			TRY_MEMORY(vector_push(&flow->queue, event), error);
	}

	// An end that nobody asked for is among those, and lost events are the tracepoints' to
	// tell.
	unsigned set = completeness_set(&trace->completeness) & ~OMISSION_SET(OMISSION_LOST_EVENTS);
	if (*trace->completeness.omissions[OMISSION_ENDED_EARLY].text)
		set &= ~OMISSION_SET(OMISSION_ENDED_EARLY);
	for (; set; set &= set - 1) {
		enum omission kind = (enum omission)__builtin_ctz(set);
		struct ptsight_event event = blank_event(PTSIGHT_KIND_GAP);
		event.name = omission_key(kind);
		event.reason = completeness_reason(&trace->completeness, kind);
		TRY_MEMORY(vector_push(&flow->queue, event), error);
	}
	return 0;
}

static int decode_more(struct flow_events *flow, struct ptsight_error *error)
{
	int more = session_read(&flow->reading->session, error);
	flow->has_more = more > 0;
	if (more)
		return more;
	TRY(add_last_gaps(flow, error));
	return reading_check(flow->reading, error);
}

int flow_events_peek(struct flow_events *flow, const struct ptsight_event **event,
		     struct ptsight_error *error)
{
	while (unlikely(flow->next == flow->queue.count) && flow->has_more) {
		struct ptsight_error failure;
		flow->next = flow->queue.count = 0;
		if (decode_more(flow, &failure) < 0)
			flow->failure = failure;
	}
	*event = flow->next < flow->queue.count ? &flow->queue.items[flow->next] : NULL;
	if (*event || !flow->failure.code)
		return 0;
	*error = flow->failure;
	return error_code(error);
}
