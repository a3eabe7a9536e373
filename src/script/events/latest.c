// Events may come far faster than anybody reads, so they become text only when they are shown.
#include "script/events/latest.h"

#include "script/events/events.h"

struct kept_event {
	struct stored_event stored;
	struct event_time time;
	char thread_name[KEPT_NAME_BYTES];
	VECTOR(uint8_t) payload;
};

static bool follow_names(struct map *names, const struct record *record)
{
	if (record->kind == RECORD_EXIT && map_find(names, record->tid)) {
		free(map_get(names, record->tid));
		map_remove(names, record->tid);
	}
	const char *name = record->kind == RECORD_FORK ? map_get(names, record->parent.tid)
			   : record->kind == RECORD_EXEC || record->kind == RECORD_NAME
				   ? record->text
				   : NULL;
	char *kept = name ? map_ensure_object(names, record->tid, KEPT_NAME_BYTES) : NULL;
	if (kept && kept != name)
		snprintf(kept, KEPT_NAME_BYTES, "%s", name);
	return kept || !name;
}

bool latest_events_take(struct latest_events *latest, const struct record *record)
{
	if (record->kind != RECORD_EVENTS)
		return follow_names(&latest->thread_names, record);
	for (struct event_walk walk = event_walk_of(record); event_walk_next(&walk);) {
		if (walk.event.id == PTSIGHT_ID_DEFINITION &&
		    !catalogue_define(&latest->catalogue, &walk))
			return false;
		if (walk.event.id < PTSIGHT_FIRST_HASH && walk.event.id != PTSIGHT_ID_LOST)
			continue;
		size_t index = latest->count++ % LATEST_EVENTS;
		if (!vector_extend(&latest->kept, index + 1))
			return false;
		struct kept_event *kept = &latest->kept.items[index];
		kept->stored = walk.event;
		kept->time = walk.time;
		const char *name = map_get(&latest->thread_names, walk.event.tid);
		memcpy(kept->thread_name, name ?: "", name ? KEPT_NAME_BYTES : 1);
		kept->payload.count = 0;
		if (!vector_reserve(&kept->payload, walk.event.size + 1u) ||
		    !vector_append(&kept->payload, walk.payload, walk.event.size)) {
			kept->stored.size = 0;
			return false;
		}
	}
	return true;
}

static int compare_times(const void *one, const void *other)
{
	const struct kept_event *a = *(const struct kept_event *const *)one,
				*b = *(const struct kept_event *const *)other;
	return COMPARE(a->time.ns, b->time.ns) ?: COMPARE(a->stored.tid, b->stored.tid);
}

void latest_events_put(struct output *output, const struct latest_events *latest, size_t count,
		       bool json)
{
	const struct kept_event *sorted[LATEST_EVENTS];
	struct field_value values[MAX_FIELDS];
	size_t kept = latest->kept.count, first = kept - MIN(kept, count);
	for (size_t i = 0; i < kept; i++)
		sorted[i] = &latest->kept.items[i];
	qsort(sorted, kept, sizeof(*sorted), compare_times);
	for (size_t i = first; i < kept; i++) {
		struct event_walk walk = { .event = sorted[i]->stored,
					   .payload = sorted[i]->payload.items,
					   .time = sorted[i]->time };
		struct merged_event event = event_decode(&latest->catalogue, &walk, values);
		event.thread_name = *sorted[i]->thread_name ? sorted[i]->thread_name : NULL;
		put_string(output, json && i > first ? ", " : "");
		put_event_line(output, &latest->catalogue, &event, json);
		put_string(output, json ? "}" : "\n");
	}
}

void latest_events_fini(struct latest_events *latest)
{
	vector_each(kept, &latest->kept)
		vector_fini(&kept->payload);
	vector_fini(&latest->kept);
	map_fini_objects(&latest->thread_names);
	catalogue_fini(&latest->catalogue);
}
