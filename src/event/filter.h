// Choosing among a trace's events: by name, thread, CPU, time and fields.
#pragma once

#include "event/condition.h"
#include "event/merge.h"
#include "perfdata/selection.h"

struct cpu_range {
	uint16_t first, last;
};

/** All zeros passes every event. */
struct event_filter {
	struct names wanted, unwanted;
	VECTOR(struct condition) conditions; // all must hold
	VECTOR(struct cpu_range) cpus;
	const struct selection *threads; // or NULL
	struct time_window window;	 // counted from the first event, if it is relative
	struct arena memory;

	// By the index of a definition: NULL if its name is not chosen, and otherwise the index of
	// the field for each condition, or NO_FIELD.
	uint32_t **fields;
};

/** Fits the filter to a trace. It fails if a name or a field means nothing there. */
int event_filter_prepare(struct event_filter *filter, const struct catalogue *catalogue,
			 struct ptsight_error *error);

/** Tells whether it chooses by nothing but thread and time. */
static inline bool event_filter_passes_all(const struct event_filter *filter)
{
	return !filter->wanted.all.count && !filter->unwanted.all.count &&
	       !filter->conditions.count && !filter->cpus.count;
}

static inline bool event_filter_has_name(const struct event_filter *filter,
					 const struct definition *definition)
{
	return filter->fields[definition->index] != NULL;
}

/** Tells whether the name and the fields pass. A loss always does: it may be of any event. */
bool event_filter_has_content(const struct event_filter *filter, const struct merged_event *event);

/** As event_merge_next(), for the next event of a chosen thread, CPU and time. */
int event_filter_next_within(const struct event_filter *filter, struct event_merge *merge,
			     struct merged_event *event, struct ptsight_error *error);

/** As event_merge_next(), for the next event that passes in every way. */
int event_filter_next(const struct event_filter *filter, struct event_merge *merge,
		      struct merged_event *event, struct ptsight_error *error);

/** Tells whether the shell's @pattern fits @name, or what follows its group, as in sched:NAME. */
bool event_name_matches(const char *name, const char *pattern);

/** Fails, with the nearest names, unless @pattern fits some event of @catalogue. */
int event_name_check(const struct catalogue *catalogue, const char *pattern,
		     struct ptsight_error *error);

/** Returns what the events of @catalogue that pass @filter lack. */
struct completeness event_filter_completeness(const struct event_filter *filter,
					      const struct catalogue *catalogue);

void event_filter_fini(struct event_filter *filter);
