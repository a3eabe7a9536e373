// Joining the decoder's reports of a block, and of where it led, into one step.
#include "walk/steps.h"

#include "packet/prediction.h"
#include "walk/predictor.h"

#define NEVER_PREDICTED (BRANCH_SYSTEM | BRANCH_INTERRUPT | BRANCH_VM_ENTRY | BRANCH_TRACE_END)

static bool was_missed(struct stepper *stepper, uint64_t vaddr)
{
	for (unsigned i = 0; i < stepper->miss_count; i++) {
		if (stepper->misses[i] == (vaddr & HINT_VALUE_MASK)) {
			stepper->misses[i] = stepper->misses[--stepper->miss_count];
			return true;
		}
	}
	return false;
}

static bool predict(struct stepper *stepper, struct step *step)
{
	const struct step_sink *sink = stepper->sink;
	if (!step->count || !(step->flags & BRANCH) || step->flags & NEVER_PREDICTED)
		return true;
	if (sink->predicts && !stepper->predictor && !(stepper->predictor = predictor_new()))
		return false;
	bool predicted = sink->predicts ? predictor_run(stepper->predictor, step->from, step->to,
							step->next, step->flags)
					: !was_missed(stepper, step->from);
	step->flags |= predicted ? BRANCH_PREDICTED : BRANCH_MISPREDICTED;
	*sink->source = sink->predicts ? PREDICTION_MODELLED : PREDICTION_SIMULATED;
	return true;
}

static ALWAYS_INLINE bool emit(struct stepper *stepper, struct step *step)
{
	const struct step_sink *sink = stepper->sink;
	step->flags |= stepper->in_transaction && step->count ? BRANCH_IN_TRANSACTION : 0;
	bool taken = (!(sink->predicts || stepper->knows_predictions) || predict(stepper, step)) &&
		     sink->step(sink->context, stepper, step);
	stepper->instructions += step->count;
	stepper->vaddr = step->to ? step->to : step->from;
	step->count = 0;
	return taken;
}

/** Passes on a block that no move has followed. */
static bool flush(struct stepper *stepper)
{
	if (likely(!stepper->pending.count))
		return true;
	stepper->pending.flags = 0;
	stepper->pending.took_packet = false;
	return emit(stepper, &stepper->pending);
}

static ALWAYS_INLINE void begin_step(struct step *step, const struct block_detail *detail,
				     struct place place, bool is_not_taken)
{
	step->place = place;
	step->count = place.block->instructions;
	step->flags = detail->branch | (is_not_taken ? BRANCH_NOT_TAKEN : 0);
	step->next = place.bias + detail->end;
	step->from = step->next - detail->last_length;
	step->to = 0;
	step->took_packet = detail->class != X86_PLAIN && detail->class != X86_JUMP &&
			    detail->class != X86_CALL && detail->class != BLOCK_WRITES_CR3;
}

bool stepper_ran(struct stepper *stepper, const struct graph *graph, struct place place,
		 unsigned count, enum way way)
{
	if (!flush(stepper))
		return false;
	const struct block_detail *detail = block_detail(graph, place.block);
	begin_step(&stepper->pending, detail, place,
		   detail->class == X86_CONDITIONAL && way == WAY_NOT_TAKEN);
	stepper->pending.count = count;
	return count == place.block->instructions || flush(stepper);
}

bool stepper_stepped(struct stepper *stepper, const struct graph *graph, struct place from,
		     uint64_t to, bool is_not_taken)
{
	struct step step;
	const struct block_detail *detail = block_detail(graph, from.block);
	begin_step(&step, detail, from, is_not_taken);
	step.to =
		to ? to : step.next + (is_not_taken ? 0 : (uint64_t)(int64_t)detail->displacement);
	return emit(stepper, &step);
}

static bool emit_move(struct stepper *stepper, const struct move *move)
{
	if (move->kind == MOVE_DIVERT)
		return !move->begins_trace ||
		       emit(stepper, &(struct step){ .flags = BRANCH | BRANCH_TRACE_BEGIN,
						     .to = move->vaddr,
						     .took_packet = true });
	struct step *step = &stepper->pending;
	step->to = move->vaddr;
	step->flags |= move->ends_trace ? BRANCH_TRACE_END : 0;
	step->took_packet |= move->ends_trace;
	return emit(stepper, step);
}

bool stepper_moved(struct stepper *stepper, const struct move *move)
{
	if (move->kind == MOVE_DIVERT && !flush(stepper))
		return false;
	stepper->move = move;
	bool has_memory = emit_move(stepper, move);
	stepper_follow(stepper);
	return has_memory;
}

bool stepper_departed(struct stepper *stepper, struct departure left, uint64_t vaddr,
		      bool ends_trace)
{
	struct step *step = &stepper->pending;
	if (left.kind != LEFT_BY_FAR) {
		if (!flush(stepper))
			return false;
		stepper->in_transaction &= !left.by_abort;
		*step = (struct step){ .from = left.vaddr, .next = left.vaddr };
		step->flags = left.by_abort ? BRANCH_ABORT
			      : vaddr	    ? BRANCH_CALL | BRANCH_ASYNCHRONOUS | BRANCH_INTERRUPT
					    : BRANCH_ASYNCHRONOUS;
	}
	step->flags |= BRANCH | (ends_trace ? BRANCH_TRACE_END : 0);
	step->to = vaddr;
	step->took_packet = true;
	return emit(stepper, step);
}

bool stepper_noted(struct stepper *stepper, const struct packet_note *note)
{
	const struct step_sink *sink = stepper->sink;
	if (!flush(stepper))
		return false;
	// An abort takes effect with its branch.
	if (note->type == PACKET_MODE_TSX && !(note->payload & MODE_TSX_ABORT))
		stepper->in_transaction = note->payload & MODE_TSX_INSIDE;
	return !sink->note || sink->note(sink->context, stepper, note);
}

bool stepper_lost(struct stepper *stepper, enum gap_kind kind)
{
	const struct step_sink *sink = stepper->sink;
	bool flushed = flush(stepper);
	stepper->miss_count = 0;
	stepper->in_transaction = false;
	return flushed && (!sink->gap || sink->gap(sink->context, stepper, kind));
}

bool stepper_hinted(struct stepper *stepper, uint64_t payload)
{
	const struct step_sink *sink = stepper->sink;
	stepper->knows_predictions |= hint_is_prediction(payload);
	if ((unsigned)hint_kind(payload) == PREDICTION_MISSED && !sink->predicts &&
	    stepper->miss_count < MAX_MISSES_AHEAD)
		stepper->misses[stepper->miss_count++] = hint_value(payload);
	if (hint_kind(payload) == HINT_RESTART)
		stepper_end(stepper, false);
	return !sink->event || !hint_is_of_event(hint_kind(payload)) ||
	       sink->event(sink->context, stepper, hint_value(payload));
}

void stepper_end(struct stepper *stepper, bool for_good)
{
	const struct step_sink *sink = stepper->sink;
	if (sink && sink->end)
		sink->end(sink->context, stepper, for_good);
	if (for_good)
		free(TAKE(stepper->predictor));
}
