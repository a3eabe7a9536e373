// The first pass over a trace's events.
#include "event/catalogue.h"

#include "base/bytes.h"
#include "event/syscall/expand.h"
#include "event/syscall/stored.h"

// The catalogue has an entry for each, and the merge one for each record of a few.
#define STRETCH_BYTES (256u << 10)

bool event_walk_loss(const struct event_walk *walk, struct event_loss *loss)
{
	if (walk->event.id != PTSIGHT_ID_LOST || walk->event.size != 2 * sizeof(uint64_t))
		return false;
	*loss = (struct event_loss){ (enum ptsight_loss)MIN(load_u64(walk->payload),
							    PTSIGHT_LOSSES),
				     load_u64(walk->payload + sizeof(uint64_t)) };
	return true;
}

const char *loss_cause_name(enum ptsight_loss cause)
{
	static const char *const names[] = { "too large", "nested too deep", "no room",
					     "no payload", "unknown" };
	_Static_assert(ARRAY_SIZE(names) == PTSIGHT_LOSSES + 1, "each cause has a name");
	return names[cause];
}

static bool index_name(struct catalogue *catalogue, struct definition *definition)
{
	const char *name = definition->name;
	for (uint64_t key = hash_text(0, name, strlen(name));; key++) {
		struct map_entry *entry = map_ensure(&catalogue->names_by_hash, key);
		if (!entry || (!entry->number && !vector_push(&catalogue->names, name)))
			return false;
		entry->number = entry->number ? entry->number : catalogue->names.count;
		definition->name_index = (uint32_t)entry->number - 1;
		if (strcmp(catalogue->names.items[definition->name_index], name) == 0)
			return true;
	}
}

static bool define(struct catalogue *catalogue, const char *text, size_t size, bool is_of_syscall)
{
	struct map_entry *entry =
		map_ensure(&catalogue->definitions_by_id, ptsight_id_of(text, size));
	if (!entry)
		return false;
	struct definition *known = entry->pointer;
	if (known) {
		bool is_same = strlen(known->text) == size && memcmp(known->text, text, size) == 0;
		return is_same || known->rival || known->flaw ||
		       (known->rival = arena_copy(&catalogue->memory, text, size));
	}
	struct definition *definition = definition_parse(&catalogue->memory, text, size);
	if (!definition)
		return false;
	if (definition->kind == EVENT_SYSCALL && !is_of_syscall) // readers rely on its last fields
		definition->flaw = "its kind is unknown";
	entry->pointer = definition;
	definition->index = (uint32_t)catalogue->definitions.count;
	return vector_push(&catalogue->definitions, definition) &&
	       (definition->flaw || index_name(catalogue, definition));
}

bool catalogue_define(struct catalogue *catalogue, const struct event_walk *walk)
{
	return define(catalogue, (const char *)walk->payload, walk->event.size, false);
}

static void note_damage(struct catalogue *catalogue, uint64_t offset)
{
	if (!catalogue->damaged_places++)
		catalogue->first_damage = offset;
}

static void note_time(struct catalogue *catalogue, uint64_t time_ns)
{
	catalogue->first_ns = catalogue->has_time ? MIN(catalogue->first_ns, time_ns) : time_ns;
	catalogue->last_ns = MAX(catalogue->last_ns, time_ns);
	catalogue->has_time = true;
}

static void count_event(struct catalogue *catalogue, const struct event_walk *walk)
{
	struct event_loss loss;
	if (event_walk_loss(walk, &loss)) {
		catalogue->lost += loss.count;
		catalogue->lost_by_cause[loss.cause] += loss.count;
	} else {
		catalogue->events++;
	}
	note_time(catalogue, walk->time.ns);
	catalogue->has_cpus |= walk->event.cpu != NO_EVENT_CPU;
}

static bool extend_stretch(struct catalogue *catalogue, const struct raw_record *raw,
			   uint64_t first_ns)
{
	uint64_t end = raw->offset + raw->header.size;
	if (!catalogue->stretches.count ||
	    end - vector_last(&catalogue->stretches)->start > STRETCH_BYTES)
		return vector_push(&catalogue->stretches,
				   (struct stretch){ raw->offset, end, first_ns });
	struct stretch *last = vector_last(&catalogue->stretches);
	last->end = end;
	last->first_ns = MIN(last->first_ns, first_ns);
	return true;
}

static bool take_events(struct catalogue *catalogue, const struct raw_record *raw,
			const struct record *record)
{
	uint64_t first_ns = UINT64_MAX;
	struct event_walk walk = event_walk_of(record);
	while (!raw->was_compressed && event_walk_next(&walk)) {
		uint32_t id = walk.event.id;
		if (id == PTSIGHT_ID_DEFINITION && !catalogue_define(catalogue, &walk))
			return false;
		if (id == PTSIGHT_ID_DEFINITION || id == PTSIGHT_ID_FILE)
			continue;
		first_ns = MIN(first_ns, walk.time.ns);
		if (id != PTSIGHT_ID_NAME)
			count_event(catalogue, &walk);
	}
	if (walk.rest.overrun || raw->was_compressed)
		note_damage(catalogue, raw->offset);
	catalogue->has_fine_time |= walk.ticks_per_ns > 1;
	return first_ns == UINT64_MAX || extend_stretch(catalogue, raw, first_ns);
}

static bool take_syscalls(struct catalogue *catalogue, const struct raw_record *raw,
			  const struct record *record)
{
	char text[SYSCALL_DEFINITION_BYTES];
	struct cursor rest = cursor_of(record->bytes, raw->was_compressed ? 0 : record->size);
	struct syscall_base base = { 0 };
	struct stored_syscall call;
	uint64_t first_ns = UINT64_MAX;
	for (; syscall_load(&rest, &base, &call); catalogue->syscalls++) {
		if (!catalogue->wants_syscalls)
			continue;
		if (!map_find(&catalogue->syscall_numbers, call.number) &&
		    (!map_add(&catalogue->syscall_numbers, call.number) ||
		     !define(catalogue, text, syscall_define(call.number, text), true)))
			return false;
		first_ns = MIN(first_ns, call.start_ns);
		note_time(catalogue, call.start_ns);
		catalogue->events++;
	}
	if (catalogue->wants_syscalls && (rest.overrun || raw->was_compressed))
		note_damage(catalogue, raw->offset);
	return first_ns == UINT64_MAX || extend_stretch(catalogue, raw, first_ns);
}

bool catalogue_take(struct catalogue *catalogue, const struct raw_record *raw,
		    const struct record *record)
{
	struct naming naming = { record->time_ns, raw->offset, record->tid, NO_THREAD };
	completeness_take(&catalogue->completeness, record);
	switch (record->kind) {
	case RECORD_EVENTS:
		return take_events(catalogue, raw, record);
	case RECORD_SYSCALLS:
		return take_syscalls(catalogue, raw, record);
	case RECORD_EXEC:
	case RECORD_NAME:
		snprintf(naming.name, sizeof(naming.name), "%s", record->text);
		return vector_push(&catalogue->namings, naming);
	case RECORD_FORK:
		naming.parent_tid = record->parent.tid;
		return vector_push(&catalogue->namings, naming);
	case RECORD_COMMAND:
		return catalogue->command ||
		       (catalogue->command =
				arena_copy(&catalogue->memory, record->text, record->size));
	case RECORD_END:
		catalogue->has_end = true;
		return true;
	case RECORD_LOST:
		completeness_add(&catalogue->completeness, OMISSION_LOST_EVENTS,
				 record->loss.kind == LOSS_OTHER, record->text);
		return true;
	default:
		return true;
	}
}

static int compare_namings(const void *one, const void *other)
{
	const struct naming *a = one, *b = other;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->offset, b->offset);
}

int catalogue_read(struct catalogue *catalogue, struct reader *reader, struct ptsight_error *error)
{
	struct raw_record raw;
	perf_file_rewind(&reader->file);
	for (int more; (more = perf_file_next(&reader->file, &raw, error));) {
		TRY(more);
		struct record record;
		enum parsed parsed = reader_parse(reader, &raw, &record);
		if (parsed == DAMAGED)
			note_damage(catalogue, raw.offset);
		if (parsed == PARSED && !catalogue_take(catalogue, &raw, &record))
			return fail_no_memory(error);
	}
	struct completeness *completeness = &catalogue->completeness;
	completeness_add(completeness, OMISSION_ENDED_EARLY, !catalogue->has_end, CUT_SHORT_TEXT);
	completeness_add(completeness, OMISSION_LOST_EVENTS, catalogue->lost, NULL);
	completeness_add(completeness, OMISSION_GAPS, catalogue->damaged_places,
			 "the file is damaged");
	vector_sort_by(&catalogue->stretches, first_ns);
	vector_sort(&catalogue->namings, compare_namings);
	return 0;
}

void catalogue_fini(struct catalogue *catalogue)
{
	vector_fini(&catalogue->definitions);
	map_fini(&catalogue->definitions_by_id);
	vector_fini(&catalogue->names);
	map_fini(&catalogue->names_by_hash);
	map_fini(&catalogue->syscall_numbers);
	vector_fini(&catalogue->stretches);
	vector_fini(&catalogue->namings);
	arena_fini(&catalogue->memory);
}
