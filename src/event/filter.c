// Names and fields are looked up once for each definition, and not for each event.
#include "event/filter.h"

#include <fnmatch.h>

#include "symbol/near.h"

#define NO_FIELD UINT32_MAX

bool event_name_matches(const char *name, const char *pattern)
{
	const char *colon = strchr(name, ':');
	return fnmatch(pattern, name, 0) == 0 || (colon && fnmatch(pattern, colon + 1, 0) == 0);
}

int event_name_check(const struct catalogue *catalogue, const char *pattern,
		     struct ptsight_error *error)
{
	struct near_names near = { .wanted = pattern };
	vector_each(name, &catalogue->names) {
		if (event_name_matches(*name, pattern))
			return 0;
		near_consider(&near, *name);
	}
	error_set(error, -ENOENT, "the trace has no event '%s' (ptsight events --list names them)",
		  pattern);
	near_suggest(&near, error);
	return error_code(error);
}

static bool matches_any(const struct names *patterns, const char *name)
{
	vector_each(pattern, &patterns->all)
		if (event_name_matches(name, *pattern))
			return true;
	return false;
}

static bool is_chosen(const struct event_filter *filter, const struct definition *definition)
{
	return !definition->flaw && !matches_any(&filter->unwanted, definition->name) &&
	       (!filter->wanted.all.count || matches_any(&filter->wanted, definition->name));
}

/** Finds the field of condition @index in each chosen definition, and fails if none has it. */
static int bind_condition(struct event_filter *filter, const struct catalogue *catalogue,
			  size_t index, struct ptsight_error *error)
{
	const struct condition *condition = &filter->conditions.items[index];
	struct near_names near = { .wanted = condition->field };
	bool is_named = false, is_bound = false;
	vector_each(each, &catalogue->definitions) {
		const struct definition *definition = *each;
		uint32_t *fields = filter->fields[definition->index];
		if (!fields)
			continue;
		fields[index] = NO_FIELD;
		for (uint32_t i = 0; i < definition->field_count; i++) {
			const struct event_field *field = &definition->fields[i];
			near_consider(&near, field->name);
			if (strcmp(field->name, condition->field) != 0)
				continue;
			is_named = true;
			if (condition_check(condition, field, error) == 0)
				fields[index] = i;
		}
		is_bound |= fields[index] != NO_FIELD;
	}
	if (is_named)
		return is_bound ? 0 : error_code(error);
	error_set(error, -ENOENT,
		  "no chosen event has a field '%s' (ptsight events --list names them)",
		  condition->field);
	near_suggest(&near, error);
	return error_code(error);
}

int event_filter_prepare(struct event_filter *filter, const struct catalogue *catalogue,
			 struct ptsight_error *error)
{
	window_anchor(&filter->window, catalogue->first_ns);
	vector_each(pattern, &filter->wanted.all)
		TRY(event_name_check(catalogue, *pattern, error));
	vector_each(pattern, &filter->unwanted.all)
		TRY(event_name_check(catalogue, *pattern, error));
	filter->fields = arena_alloc(&filter->memory,
				     (catalogue->definitions.count + 1) * sizeof(*filter->fields));
	TRY_MEMORY(filter->fields, error);
	size_t bytes = (filter->conditions.count + 1) * sizeof(**filter->fields);
	vector_each(definition, &catalogue->definitions)
		if (is_chosen(filter, *definition) &&
		    !(filter->fields[(*definition)->index] = arena_alloc(&filter->memory, bytes)))
			return fail_no_memory(error);
	for (size_t i = 0; i < filter->conditions.count; i++)
		TRY(bind_condition(filter, catalogue, i, error));
	return 0;
}

bool event_filter_has_content(const struct event_filter *filter, const struct merged_event *event)
{
	if (unlikely(!event->definition))
		return event->state == EVENT_LOST ||
		       (!filter->wanted.all.count && !filter->conditions.count);
	const uint32_t *fields = filter->fields[event->definition->index];
	for (size_t i = 0; fields && i < filter->conditions.count; i++)
		if (event->state != EVENT_DECODED || fields[i] == NO_FIELD ||
		    !condition_holds(&filter->conditions.items[i],
				     &event->definition->fields[fields[i]],
				     &event->values[fields[i]]))
			return false;
	return fields != NULL;
}

/** A loss that names no thread, or no CPU, may be of any. */
static bool is_within(const struct event_filter *filter, const struct merged_event *event)
{
	const struct stored_event *stored = &event->stored;
	bool is_loss = event->state == EVENT_LOST;
	if (event->time.ns < filter->window.from_ns ||
	    !(selection_has_ids(filter->threads, stored->pid, stored->tid) ||
	      (is_loss && stored->tid == NO_THREAD)))
		return false;
	vector_each(range, &filter->cpus)
		if (stored->cpu >= range->first && stored->cpu <= range->last)
			return true;
	return !filter->cpus.count || (is_loss && stored->cpu == NO_EVENT_CPU);
}

int event_filter_next_within(const struct event_filter *filter, struct event_merge *merge,
			     struct merged_event *event, struct ptsight_error *error)
{
	for (;;) {
		int more = event_merge_next(merge, event, error);
		if (more <= 0)
			return more;
		if (filter->window.until_ns && event->time.ns > filter->window.until_ns)
			return 0;
		if (is_within(filter, event))
			return 1;
	}
}

int event_filter_next(const struct event_filter *filter, struct event_merge *merge,
		      struct merged_event *event, struct ptsight_error *error)
{
	int more;
	do
		more = event_filter_next_within(filter, merge, event, error);
	while (more > 0 && !event_filter_has_content(filter, event));
	return more;
}

struct completeness event_filter_completeness(const struct event_filter *filter,
					      const struct catalogue *catalogue)
{
	struct completeness completeness = catalogue->completeness;
	completeness_add_choices(&completeness, filter->threads, &filter->window);
	return completeness;
}

void event_filter_fini(struct event_filter *filter)
{
	vector_fini(&filter->wanted.all);
	vector_fini(&filter->unwanted.all);
	vector_fini(&filter->conditions);
	vector_fini(&filter->cpus);
	arena_fini(&filter->memory);
}
