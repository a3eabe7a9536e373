// Tracepoint events: instants on a track beside their thread's, and spans on a track for each name.
#include "script/perfetto/perfetto.h"

#define MAX_SPAN_DEPTH 64 // the begins and ends of deeper ones are instants

/** The spans of one name in one thread. */
struct span_track {
	uint64_t track;
	uint64_t depth;
	uint64_t chosen; // a bit for each open one
	uint64_t losses; // of the thread, as the outermost one began
};

static void put_item(struct protobuf *out, const struct event_field *field,
		     const struct field_value *value, size_t i)
{
	if (field->item == ITEM_FLOAT)
		protobuf_double(out, ARGUMENT_DOUBLE, field_float(field, value, i));
	else
		protobuf_varint(out,
				field->item == ITEM_SIGNED ? ARGUMENT_SIGNED
				: field->item == ITEM_HEX  ? ARGUMENT_POINTER
							   : ARGUMENT_UNSIGNED,
				field_integer(field, value, i));
}

static void put_field(struct packets *packets, const struct event_field *field,
		      const struct field_value *value)
{
	char text[FIELD_TEXT_BYTES];
	struct protobuf *out = &packets->event;
	bool is_text = field->shape != SHAPE_SCALAR && field->item == ITEM_CHARACTER;
	size_t argument = packets_begin_argument(packets, field->name);
	if (field->shape == SHAPE_SCALAR)
		put_item(out, field, value, 0);
	else if (is_text || !value->count) // Perfetto has no empty array
		protobuf_text(out, ARGUMENT_TEXT, field_text(value, text));
	for (size_t i = 0; field->shape != SHAPE_SCALAR && !is_text && i < value->count; i++) {
		size_t item = protobuf_begin(out, ARGUMENT_ITEM);
		put_item(out, field, value, i);
		protobuf_end(out, item);
	}
	protobuf_end(out, argument);
}

static void put_fields(struct packets *packets, const struct merged_event *event)
{
	bool is_decoded = event->definition && event->state == EVENT_DECODED;
	for (uint32_t i = 0; is_decoded && i < event->definition->field_count; i++) {
		struct event_field field =
			field_as_in(&event->definition->fields[i], &event->values[i]);
		if (field.item != ITEM_NULL)
			put_field(packets, &field, &event->values[i]);
	}
	if (event->state == EVENT_DAMAGED)
		packets_argument(packets, "damaged", ARGUMENT_BOOL, true);
}

static bool put_instant(struct perfetto *perfetto, struct task *task,
			const struct merged_event *event, uint64_t at)
{
	struct packets *packets = &perfetto->packets;
	bool is_loss = event->state == EVENT_LOST;
	const char *name = event->definition ? event->definition->name
			   : is_loss	     ? "[lost events]"
					     : "[unknown event]";
	if (!task->points_track)
		task->points_track =
			packets_add_track(packets, (struct track){ "Tracepoints", task->track });
	task->losses += is_loss;
	perfetto->job->event_count += !is_loss;
	packets_open(packets, TYPE_INSTANT, task->points_track, at);
	packets_name(packets, is_loss ? "gap" : "tracepoint",
		     packets_intern(packets, TABLE_NAMES, name));
	if (is_loss) {
		packets_count(packets, "count", event->loss.count);
		packets_text(packets, "cause", loss_cause_name(event->loss.cause));
	}
	put_fields(packets, event);
	return packets_close(packets);
}

/** It is a slice where the axis can show its length. */
static bool put_syscall(struct perfetto *perfetto, struct task *task,
			const struct merged_event *event, uint64_t at)
{
	struct packets *packets = &perfetto->packets;
	uint64_t duration_ns;
	bool is_slice = !perfetto->wants_places && event_syscall_duration(event, &duration_ns);
	if (!task->syscalls_track)
		task->syscalls_track =
			packets_add_track(packets, (struct track){ "System calls", task->track });
	perfetto->job->event_count++;
	packets_open(packets, is_slice ? TYPE_SLICE_BEGIN : TYPE_INSTANT, task->syscalls_track, at);
	packets_name(packets, "syscall",
		     packets_intern(packets, TABLE_NAMES, event->definition->name));
	put_fields(packets, event);
	if (!is_slice)
		return packets_close(packets);
	bool is_well = packets_close(packets);
	packets_open(packets, TYPE_SLICE_END, task->syscalls_track,
		     MIN(at + duration_ns, perfetto->until_ns));
	return packets_close(packets) && is_well;
}

static struct span_track *find_spans(struct perfetto *perfetto, const struct task *task,
				     const struct definition *definition)
{
	struct map_entry *entry = map_ensure(
		&perfetto->spans, key_of_pair((uint32_t)task->track, definition->name_index));
	if (entry && !entry->pointer &&
	    (entry->pointer = arena_alloc(&perfetto->task_memory, sizeof(struct span_track))))
		*(struct span_track *)entry->pointer = (struct span_track){ packets_add_track(
			&perfetto->packets, (struct track){ definition->name, task->track }) };
	return entry ? entry->pointer : NULL;
}

/** As in events --spans, it is the begin that must pass the filter. */
static bool put_span(struct perfetto *perfetto, struct task *task, const struct merged_event *event,
		     uint64_t at, bool is_chosen)
{
	struct packets *packets = &perfetto->packets;
	struct span_track *spans = find_spans(perfetto, task, event->definition);
	bool begins = event->definition->kind == EVENT_BEGIN;
	if (!spans)
		return false;
	uint64_t level = begins ? spans->depth++ : spans->depth ? --spans->depth : MAX_SPAN_DEPTH;
	if (level >= MAX_SPAN_DEPTH)
		return !is_chosen || put_instant(perfetto, task, event, at);
	if (begins) {
		spans->chosen = (spans->chosen & ~(1ul << level)) | (uint64_t)is_chosen << level;
		spans->losses = level ? spans->losses : task->losses;
	}
	if (!(spans->chosen >> level & 1))
		return true;

	perfetto->job->event_count++;
	packets_open(packets, begins ? TYPE_SLICE_BEGIN : TYPE_SLICE_END, spans->track, at);
	if (begins)
		packets_name(packets, "span",
			     packets_intern(packets, TABLE_NAMES, event->definition->name));
	else if (spans->losses != task->losses)
		packets_argument(packets, "across_losses", ARGUMENT_BOOL, true);
	put_fields(packets, event);
	return packets_close(packets);
}

/** Stores where on the axis @event is, and returns 1; or returns 0 if the flow does not tell. */
static int locate(struct perfetto *perfetto, const struct merged_event *event, uint64_t *at,
		  struct ptsight_error *error)
{
	const struct event_place *place = NULL;
	*at = event->time.ns;
	if (!perfetto->wants_places)
		return 1;
	TRY(event_places_find(&perfetto->places, perfetto->session, event, &place, error));
	*at = place ? place->instructions : 0;
	return place != NULL;
}

int points_write(struct perfetto *perfetto, const struct event_filter *filter,
		 struct ptsight_error *error)
{
	struct merged_event event;
	perfetto->until_ns = filter->window.until_ns ?: UINT64_MAX;
	for (int more;
	     (more = event_filter_next_within(filter, perfetto->events, &event, error));) {
		TRY(more);
		const struct definition *definition = event.definition;
		bool is_chosen = event_filter_has_content(filter, &event);
		bool is_span = definition && event_filter_has_name(filter, definition) &&
			       (definition->kind == EVENT_BEGIN || definition->kind == EVENT_END);
		uint64_t at;
		if (is_chosen && definition && definition->kind == EVENT_SYSCALL &&
		    perfetto->syscalls++ >= perfetto->max_syscalls)
			continue;
		int is_placed = locate(perfetto, &event, &at, error);
		TRY(is_placed);
		perfetto->unplaced += !is_placed && is_chosen && event.state != EVENT_LOST;
		if (!is_placed || !(is_chosen || is_span))
			continue;
		struct task *task = tasks_find_for_event(perfetto, &event);
		bool is_syscall = definition && definition->kind == EVENT_SYSCALL;
		TRY_MEMORY(task && (is_span	 ? put_span(perfetto, task, &event, at, is_chosen)
				    : is_syscall ? put_syscall(perfetto, task, &event, at)
						 : put_instant(perfetto, task, &event, at)),
			   error);
	}
	return 0;
}
