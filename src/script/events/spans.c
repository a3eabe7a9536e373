// A stack of open spans for each thread and name.
#include "script/events/spans.h"

struct open_span {
	struct event_time start;
	uint64_t loss_count; // as it began
	uint32_t outer;	     // or the next free one; 0 for none
	bool is_chosen;
};

/** A return ends the span that has the name of its function. */
static struct span_role role_of_return(const struct catalogue *catalogue, const char *name)
{
	const char *suffix = strrchr(name, *RETURN_SUFFIX);
	size_t size = suffix ? (size_t)(suffix - name) : 0;
	for (uint32_t i = 0; i < catalogue->names.count; i++)
		if (strncmp(catalogue->names.items[i], name, size) == 0 &&
		    !catalogue->names.items[i][size])
			return (struct span_role){ i, .ends = true };
	return (struct span_role){ 0 };
}

static struct span_role role_of(const struct spans *spans, const struct catalogue *catalogue,
				const struct definition *definition)
{
	enum event_kind kind = definition->kind;
	if (definition->flaw)
		return (struct span_role){ 0 };
	if (!spans->begin_pattern && kind == EVENT_RETURN)
		return role_of_return(catalogue, definition->name);
	if (!spans->begin_pattern)
		return (struct span_role){ definition->name_index,
					   kind == EVENT_BEGIN || kind == EVENT_CALL,
					   kind == EVENT_END, kind == EVENT_SYSCALL };
	return (struct span_role){ 0, event_name_matches(definition->name, spans->begin_pattern),
				   event_name_matches(definition->name, spans->end_pattern) };
}

static int prepare(struct spans *spans, const struct event_filter *filter,
		   const struct catalogue *catalogue, struct ptsight_error *error)
{
	if (spans->begin_pattern) {
		TRY(event_name_check(catalogue, spans->begin_pattern, error));
		TRY(event_name_check(catalogue, spans->end_pattern, error));
	}
	spans->units_per_ns = catalogue->has_fine_time ? PS_PER_NS : 1;
	TRY_MEMORY(vector_extend(&spans->rows, catalogue->names.count), error);
	vector_each(definition, &catalogue->definitions) {
		struct span_role role = role_of(spans, catalogue, *definition);
		TRY_MEMORY(vector_push(&spans->roles, role), error);
		if ((role.begins || role.ends || role.is_whole) &&
		    event_filter_has_name(filter, *definition))
			spans->rows.items[role.span].name =
				spans->begin_pattern ? (*definition)->name
						     : catalogue->names.items[role.span];
	}
	return vector_push(&spans->open, (struct open_span){ 0 }) ? 0 : fail_no_memory(error);
}

static bool begin(struct spans *spans, uint64_t key, struct event_time time, bool is_chosen)
{
	struct map_entry *innermost = map_ensure(&spans->innermost, key);
	if (!innermost ||
	    (!spans->first_free && !vector_push(&spans->open, (struct open_span){ 0 })))
		return false;
	uint32_t index = spans->first_free ? spans->first_free : (uint32_t)spans->open.count - 1;
	spans->first_free = spans->open.items[index].outer;
	spans->open.items[index] = (struct open_span){ time, spans->loss_count,
						       (uint32_t)innermost->number, is_chosen };
	innermost->number = index;
	return true;
}

static bool has_lost_since(const struct spans *spans, uint32_t thread, uint64_t loss_count)
{
	return map_number(&spans->losses, thread) > loss_count;
}

/** Takes the innermost open span of @key that began at @start_ns, or for 0 at any time. */
static bool take_open(struct spans *spans, uint64_t key, uint64_t start_ns, struct open_span *span)
{
	struct map_entry *innermost = map_find(&spans->innermost, key);
	if (!innermost)
		return false;
	// The calls that it passes over were left by an exception, or are on other stacks.
	uint32_t first = (uint32_t)innermost->number, *link = &first;
	while (*link && start_ns && spans->open.items[*link].start.ns > start_ns)
		link = &spans->open.items[*link].outer;
	uint32_t index = *link;
	if (!index || (start_ns && spans->open.items[index].start.ns != start_ns))
		return false;
	*span = spans->open.items[index];
	*link = span->outer;
	spans->open.items[index] = (struct open_span){ .outer = spans->first_free };
	spans->first_free = index;
	if (!(innermost->number = first))
		map_remove(&spans->innermost, key);
	return true;
}

static bool end(struct spans *spans, struct span_role role, const struct merged_event *event)
{
	struct span_row *row = &spans->rows.items[role.span];
	uint32_t thread = event_thread(event);
	struct event_time time = event->time;
	struct open_span span;
	if (!take_open(spans, key_of_pair(thread, role.span),
		       spans->begin_pattern ? 0 : event_call_time(event), &span)) {
		row->without_begin += !role.begins;
		return true;
	}
	if (!span.is_chosen)
		return true;
	// Time goes back only in a damaged trace.
	if (time.ns < span.start.ns || (time.ns == span.start.ns && time.ps < span.start.ps) ||
	    has_lost_since(spans, thread, span.loss_count) ||
	    has_lost_since(spans, NO_THREAD, span.loss_count)) {
		row->across_losses++;
		return true;
	}
	return durations_add(&spans->durations, role.span,
			     (time.ns - span.start.ns) * spans->units_per_ns + time.ps -
				     span.start.ps);
}

static bool note_loss(struct spans *spans, const struct merged_event *event)
{
	if (event->loss.cause == PTSIGHT_LOST_TOO_LARGE && !spans->begin_pattern)
		return true; // which no begin or end can be
	return map_set(&spans->losses,
		       event->stored.tid == NO_THREAD ? NO_THREAD : event_thread(event),
		       ++spans->loss_count);
}

static bool add_syscall(struct spans *spans, struct span_role role,
			const struct merged_event *event)
{
	uint64_t duration_ns;
	if (event_syscall_duration(event, &duration_ns))
		return durations_add(&spans->durations, role.span,
				     duration_ns * spans->units_per_ns);
	spans->rows.items[role.span].without_end++;
	return true;
}

static bool take_event(struct spans *spans, const struct event_filter *filter,
		       const struct merged_event *event)
{
	if (!event->definition)
		return event->state != EVENT_LOST || note_loss(spans, event);
	struct span_role role = spans->roles.items[event->definition->index];
	uint32_t thread = event_thread(event);
	if (!spans->rows.items[role.span].name)
		return true;
	if (role.is_whole)
		return !event_filter_has_content(filter, event) || add_syscall(spans, role, event);
	return (!role.ends || end(spans, role, event)) &&
	       (!role.begins || begin(spans, key_of_pair(thread, role.span), event->time,
				      event_filter_has_content(filter, event)));
}

int spans_measure(struct spans *spans, const struct event_filter *filter, struct event_merge *merge,
		  struct ptsight_error *error)
{
	TRY(prepare(spans, filter, &merge->catalogue, error));
	struct merged_event event;
	for (int more; (more = event_filter_next_within(filter, merge, &event, error));) {
		TRY(more);
		TRY_MEMORY(take_event(spans, filter, &event), error);
	}
	map_each(entry, &spans->innermost)
		for (uint64_t at = entry->number; at; at = spans->open.items[at].outer)
			spans->rows.items[(uint32_t)entry->key].without_end +=
				spans->open.items[at].is_chosen;
	return durations_list(&spans->durations, &spans->times) ? 0 : fail_no_memory(error);
}

void spans_fini(struct spans *spans)
{
	vector_fini(&spans->rows);
	vector_fini(&spans->times.all);
	vector_fini(&spans->roles);
	vector_fini(&spans->open);
	map_fini(&spans->innermost);
	map_fini(&spans->losses);
	durations_fini(&spans->durations);
}
