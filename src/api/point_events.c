// From the merge of tracepoints to public events. It reads the file apart from the flow.
#include "api/events.h"
#include "session/event_input.h"

#define LOST_NAME "lost_tracepoints"

int point_events_open(struct point_events *points, struct reading *reading,
		      struct ptsight_error *error)
{
	struct input_options *input = &reading->session.input;
	const struct catalogue *catalogue = &points->merge.catalogue;
	points->reading = reading;
	points->source = SOURCE_CLOSED;
	TRY(event_merge_open_input(input, &points->modules, &points->source, &points->merge,
				   error));
	if (catalogue_is_empty(catalogue))
		return 0;
	points->has_more = true;
	// Losses that were counted come at their own times.
	const struct completeness *completeness = &catalogue->completeness;
	points->omissions = completeness_set(completeness);
	if (!*completeness->omissions[OMISSION_LOST_EVENTS].text)
		points->omissions &= ~OMISSION_SET(OMISSION_LOST_EVENTS);
	return 0;
}

int point_events_peek(struct point_events *points, uint64_t *time_ns, struct ptsight_error *error)
{
	const struct stored_event *stored = &points->next.stored;
	while (points->has_more && !points->has_next) {
		int more = event_merge_next(&points->merge, &points->next, error);
		TRY(more);
		bool is_chosen = more && selection_has_ids(&points->reading->session.selection,
							   stored->pid, stored->tid);
		points->has_more = more;
		points->has_met_thread |= is_chosen;
		// A loss that names no thread may be of any.
		points->has_next = is_chosen || (more && points->next.state == EVENT_LOST &&
						 stored->tid == NO_THREAD);
	}
	*time_ns = figure_if(points->has_next, points->next.time.ns);
	return points->has_next || points->omissions;
}

static bool copy_field(struct arena *memory, const struct event_field *declared,
		       const struct field_value *value, struct ptsight_field *copy)
{
	struct event_field actual = field_as_in(declared, value);
	const struct event_field *field = &actual;
	bool is_scalar = field->shape == SHAPE_SCALAR && field->item != ITEM_NULL;
	*copy = (struct ptsight_field){ field->name, .count = is_scalar ? 1 : value->count };
	if (field->item == ITEM_CHARACTER && !is_scalar) {
		copy->type = PTSIGHT_VALUE_TEXT;
		return (copy->text = arena_copy(memory, value->bytes, value->count));
	}
	void *items = arena_alloc(memory, MAX(copy->count, 1) * sizeof(uint64_t));
	for (size_t i = 0; items && i < copy->count; i++) {
		if (field->item == ITEM_FLOAT)
			((double *)items)[i] = field_float(field, value, i);
		else
			((uint64_t *)items)[i] = field_integer(field, value, i);
	}
	copy->type = field->item == ITEM_FLOAT	  ? PTSIGHT_VALUE_REAL
		     : field->item == ITEM_SIGNED ? PTSIGHT_VALUE_SIGNED
						  : PTSIGHT_VALUE_UNSIGNED;
	copy->unsigneds = items;
	return items;
}

static bool describe_point(struct arena *memory, const struct merged_event *point,
			   struct ptsight_event *event)
{
	const struct definition *definition = point->definition;
	struct ptsight_field *fields =
		arena_alloc(memory, MAX(definition->field_count, 1) * sizeof(*fields));
	event->kind = PTSIGHT_KIND_TRACEPOINT;
	event->flags = definition->kind == EVENT_BEGIN ? PTSIGHT_FLAG_SPAN_BEGIN
		       : definition->kind == EVENT_END ? PTSIGHT_FLAG_SPAN_END
						       : 0;
	event->name = definition->name;
	event->fields = fields;
	event->field_count = definition->field_count;
	for (uint32_t i = 0; fields && i < definition->field_count; i++)
		if (!copy_field(memory, &definition->fields[i], &point->values[i], &fields[i]))
			return false;
	return fields;
}

static bool describe_loss(struct arena *memory, const struct merged_event *point,
			  struct ptsight_event *event)
{
	struct {
		struct ptsight_field field;
		uint64_t count;
	} *loss = arena_alloc(memory, sizeof(*loss));
	if (!loss)
		return false;
	loss->count = point->state == EVENT_LOST ? point->loss.count : 1;
	loss->field = (struct ptsight_field){ "count", PTSIGHT_VALUE_UNSIGNED, 1,
					      .unsigneds = &loss->count };
	event->fields = &loss->field;
	event->field_count = 1;
	event->reason = point->state == EVENT_LOST	? loss_cause_name(point->loss.cause)
			: point->state == EVENT_DAMAGED ? "the payload does not fit its fields"
							: "the trace has no usable definition";
	return true;
}

int point_events_take(struct point_events *points, struct ptsight_event *event,
		      struct ptsight_error *error)
{
	const struct merged_event *point = &points->next;
	*event = blank_event(PTSIGHT_KIND_GAP);
	event->name = LOST_NAME;
	if (!points->has_next) {
		event->reason =
			completeness_reason(&points->merge.catalogue.completeness,
					    (enum omission)__builtin_ctz(points->omissions));
		points->omissions &= points->omissions - 1;
		return 0;
	}
	points->has_next = false;
	event->pid = point->stored.pid;
	event->tid = point->stored.tid;
	event->cpu = point->stored.cpu == NO_EVENT_CPU ? PTSIGHT_NO_ID : point->stored.cpu;
	event->time_ns = point->time.ns;
	bool is_decoded = point->state == EVENT_DECODED;
	return (is_decoded ? describe_point : describe_loss)(&points->memory, point, event)
		       ? 0
		       : fail_no_memory(error);
}

void point_events_close(struct point_events *points)
{
	if (!points->reading)
		return;
	event_merge_close(&points->merge);
	source_close(&points->source);
	modules_fini(&points->modules);
	arena_fini(&points->memory);
}
