// Each thread has a queue of the events that its flow has not passed yet, as text.
#include "script/flow/arguments.h"

#include "base/clock.h"
#include "packet/hint.h"
#include "script/events/events.h"
#include "symbol/near.h"

#define MAX_AHEAD 200000	     // events; a return beyond them gets its own line
#define CLOCK_SLACK_NS NS_PER_SECOND // by which a thread's events may be behind the script's clock

struct queued_event {
	uint64_t time_ns;
	const struct definition *definition;
	char *text; // empty once it is shown, or if it is part of its call's
	bool has_returned;
};

struct event_queue {
	VECTOR(struct queued_event) all;
	size_t first;
};

int call_arguments_open(struct call_arguments *arguments, struct session *session,
			struct ptsight_error *error)
{
	*arguments = (struct call_arguments){ .source = SOURCE_CLOSED,
					      .merge.catalogue.wants_syscalls = true,
					      .selection = &session->selection };
	struct source *source = &arguments->source;
	TRY(event_merge_open_input(&session->input, &arguments->modules, source, &arguments->merge,
				   error));
	input_keep_copy(&session->input, source);
	vector_each(definition, &arguments->merge.catalogue.definitions)
		arguments->has_calls |= !(*definition)->flaw && (*definition)->kind == EVENT_CALL;
	return 0;
}

static void pass_before(struct call_arguments *arguments, struct event_queue *queue,
			uint64_t time_ns)
{
	for (; queue->first < queue->all.count && queue->all.items[queue->first].time_ns < time_ns;
	     arguments->queued--, queue->first++)
		free(TAKE(queue->all.items[queue->first].text));
	if (2 * queue->first < queue->all.count)
		return;
	vector_drop(&queue->all, queue->first);
	queue->first = 0;
}

/** Returns the text that has been put together, for free(); or NULL without memory. */
static char *take_text(struct output *text)
{
	return text->error ? NULL : strndup(text->text.items, text->text.count);
}

static void put_result(struct output *text, const struct merged_event *event)
{
	if (!event->definition->field_count)
		return;
	put_string(text, " = ");
	put_value(text, event->definition->fields, event->values, false);
}

static bool enqueue(struct call_arguments *arguments, const struct merged_event *event)
{
	struct event_queue *queue =
		map_ensure_object(&arguments->queues, event->stored.tid, sizeof(*queue));
	struct output *text = &arguments->text;
	if (!queue)
		return false;
	pass_before(arguments, queue, arguments->merge.from_ns);
	text->text.count = 0;
	uint64_t call_ns = event_call_time(event);
	size_t after = call_ns ? vector_upper_bound(&queue->all, time_ns, call_ns) : 0;
	struct queued_event *call = after ? &queue->all.items[after - 1] : NULL;
	if (call && call->time_ns == call_ns && call->text && *call->text) {
		put_string(text, call->text);
		put_result(text, event);
		free(call->text);
		call->has_returned = true;
		if (!(call->text = take_text(text)))
			return false;
		text->text.count = 0;
	} else if (event->definition->kind == EVENT_RETURN) {
		put_escaped(text, event->definition->name, strlen(event->definition->name), false);
		put_result(text, event);
	} else {
		put_as_call(text, event);
	}
	if (!vector_push(&queue->all, (struct queued_event){ event->time.ns, event->definition }))
		return false;
	arguments->queued++;
	return (vector_last(&queue->all)->text = take_text(text));
}

/** Returns false if there are no more. */
static bool read_event(struct call_arguments *arguments)
{
	struct merged_event event;
	struct ptsight_error *failure = &arguments->failure;
	arguments->has_ended =
		arguments->has_ended || event_merge_next(&arguments->merge, &event, failure) <= 0;
	if (arguments->has_ended)
		return false;
	arguments->read_ns = event.time.ns;
	if (event.state == EVENT_DECODED && event.definition->kind >= EVENT_CALL &&
	    event.time.ns >= arguments->merge.from_ns &&
	    selection_has_ids(arguments->selection, event.stored.pid, event.stored.tid) &&
	    !enqueue(arguments, &event))
		arguments->has_ended = fail_no_memory(failure) < 0;
	return !arguments->has_ended;
}

/** Returns the thread's first event from @time_ns on, reading up to @sure_ns whatever that takes.
 */
static struct queued_event *find_next(struct call_arguments *arguments, uint32_t tid,
				      uint64_t time_ns, uint64_t sure_ns)
{
	do {
		struct event_queue *queue = map_get(&arguments->queues, tid);
		if (queue)
			pass_before(arguments, queue, time_ns);
		if (queue && queue->all.count)
			return &queue->all.items[queue->first];
	} while ((sure_ns ? arguments->read_ns <= sure_ns : arguments->queued < MAX_AHEAD) &&
		 read_event(arguments));
	return NULL;
}

static const char *show(struct call_arguments *arguments, uint32_t tid, uint64_t time_ns)
{
	struct queued_event *event;
	do
		event = find_next(arguments, tid, time_ns, time_ns);
	while (event && event->text && *event->text && event->definition->kind == EVENT_CALL &&
	       !event->has_returned && arguments->queued < MAX_AHEAD && read_event(arguments));
	if (!event || event->time_ns != time_ns || !event->text)
		return NULL;
	arguments->text.text.count = 0;
	put_bytes(&arguments->text, event->text, strlen(event->text) + 1);
	*event->text = '\0';
	return arguments->text.error ? NULL : arguments->text.text.items;
}

static void note_clock(struct call_arguments *arguments, uint64_t now_ns)
{
	arguments->merge.from_ns = now_ns - MIN(now_ns, CLOCK_SLACK_NS);
}

static bool is_probed(struct call_arguments *arguments, const struct modules *modules,
		      uint32_t function)
{
	struct map_entry *entry = map_ensure(&arguments->probed, function);
	if (entry && !entry->number) {
		entry->number = 1;
		vector_each(each, &arguments->merge.catalogue.definitions)
			if (!(*each)->flaw && (*each)->kind == EVENT_CALL &&
			    function_is_named(modules, function, (*each)->name))
				entry->number = 2;
	}
	return entry && entry->number == 2;
}

const char *call_arguments_of_call(struct call_arguments *arguments, const struct modules *modules,
				   uint32_t tid, uint32_t function, uint64_t now_ns)
{
	if (!arguments->has_calls || !is_probed(arguments, modules, function))
		return NULL;
	note_clock(arguments, now_ns);
	const struct queued_event *next = find_next(arguments, tid, arguments->merge.from_ns, 0);
	return next && next->text && *next->text && next->definition->kind == EVENT_CALL &&
			       function_is_named(modules, function, next->definition->name)
		       ? show(arguments, tid, next->time_ns)
		       : NULL;
}

const char *call_arguments_at(struct call_arguments *arguments, uint32_t tid, uint64_t time,
			      uint64_t now_ns)
{
	note_clock(arguments, now_ns);
	uint64_t time_ns = now_ns + sign_extend(time - now_ns, HINT_VALUE_BITS);
	const char *text = show(arguments, tid, time_ns);
	struct event_queue *queue = map_get(&arguments->queues, tid);
	if (queue)
		pass_before(arguments, queue, time_ns + 1);
	return text;
}

void call_arguments_close(struct call_arguments *arguments)
{
	map_each(entry, &arguments->queues) {
		struct event_queue *queue = entry->pointer;
		if (!queue)
			continue;
		pass_before(arguments, queue, UINT64_MAX);
		vector_fini(&queue->all);
	}
	map_fini_objects(&arguments->queues);
	map_fini(&arguments->probed);
	output_fini(&arguments->text);
	event_merge_close(&arguments->merge);
	source_close(&arguments->source);
	modules_fini(&arguments->modules);
}
