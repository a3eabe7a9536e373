// The second pass over a trace's events: a heap of records, fed by stretches as time reaches them.
#include "event/merge.h"

#include "base/cleanup.h"
#include "event/syscall/stored.h"

/** A record whose turn has come, or is near. */
struct open_record {
	struct event_walk walk; // at its next event
	uint64_t offset;	// in the file, of its events
	size_t size;
	bool is_of_syscalls;
	uint8_t *bytes; // NULL until its first event is wanted
};

static bool is_earlier(const struct open_record *a, const struct open_record *b)
{
	if (a->walk.time.ns != b->walk.time.ns)
		return a->walk.time.ns < b->walk.time.ns;
	return a->walk.time.ps != b->walk.time.ps ? a->walk.time.ps < b->walk.time.ps
						  : a->offset < b->offset;
}

static bool heap_add(struct event_merge *merge, struct open_record *record)
{
	if (!vector_push(&merge->heap, record))
		return false;
	struct open_record **heap = merge->heap.items;
	size_t at = merge->heap.count - 1;
	for (; at && is_earlier(record, heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = record;
	return true;
}

/** Puts @record in the place of the first, and lets it sink. */
static void heap_replace_first(struct event_merge *merge, struct open_record *record)
{
	struct open_record **heap = merge->heap.items;
	size_t at = 0, count = merge->heap.count;
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && is_earlier(heap[child + 1], heap[child]);
		if (!is_earlier(heap[child], record))
			break;
		heap[at] = heap[child];
	}
	heap[at] = record;
}

static void free_record(struct open_record *record)
{
	free(record->bytes);
	free(record);
}

/** Stores @walk at the first event, of which a system call has only the thread and the time yet. */
static bool find_first(const struct event_merge *merge, const struct record *record,
		       struct event_walk *walk)
{
	*walk = event_walk_of(record);
	if (record->kind == RECORD_EVENTS)
		return event_walk_next_timed(walk);
	struct cursor rest = cursor_of(record->bytes, record->size);
	struct syscall_base base = { 0 };
	struct stored_syscall call;
	do
		if (record->kind != RECORD_SYSCALLS || !merge->catalogue.wants_syscalls ||
		    !syscall_load(&rest, &base, &call))
			return false;
	while (call.start_ns < merge->from_ns);
	*walk = (struct event_walk){ .ticks_per_ns = 1,
				     .event = { .pid = record->pid, .tid = record->tid },
				     .time.ns = call.start_ns };
	return true;
}

static int open_stretch(struct event_merge *merge, const struct stretch *stretch,
			struct ptsight_error *error)
{
	struct perf_file *file = &merge->reader->file;
	struct raw_record raw;
	perf_file_seek(file, stretch->start);
	for (int more;
	     file->next_offset < stretch->end && (more = perf_file_next(file, &raw, error));) {
		TRY(more);
		struct record record;
		struct event_walk walk;
		if (raw.was_compressed || reader_parse(merge->reader, &raw, &record) != PARSED ||
		    !find_first(merge, &record, &walk))
			continue;
		struct open_record *open = malloc(sizeof(*open));
		TRY_MEMORY(open, error);
		*open = (struct open_record){ walk,
					      raw.offset + (uint64_t)(record.bytes - raw.bytes),
					      record.size, record.kind == RECORD_SYSCALLS };
		if (!heap_add(merge, open)) {
			free(open);
			return fail_no_memory(error);
		}
	}
	return 0;
}

/** Puts events in the place of the record's system calls. False without memory. */
static bool expand(struct event_merge *merge, struct open_record *record)
{
	struct payload_builder events = { 0 };
	struct record stored = { RECORD_SYSCALLS,	 record->walk.event.pid,
				 record->walk.event.tid, record->walk.time.ns,
				 .bytes = record->bytes, .size = record->walk.rest.left };
	bool is_whole = syscalls_expand(&merge->expander, &stored, &events);
	free(record->bytes);
	record->bytes = events.bytes.items;
	record->walk.rest = cursor_of(record->bytes, events.bytes.count);
	return is_whole;
}

static int load_record(struct event_merge *merge, struct open_record *record,
		       struct ptsight_error *error)
{
	const struct input *input = merge->reader->file.input;
	TRY_MEMORY(record->bytes = malloc(record->size), error);
	ssize_t got = input_read_at(input, record->bytes, record->size, record->offset);
	if (got < 0)
		return fail_errno(error, "cannot read %s", input->name);
	record->walk.rest = cursor_of(record->bytes, (size_t)got);
	TRY_MEMORY(!record->is_of_syscalls || expand(merge, record), error);
	return (size_t)got == record->size && event_walk_next_timed(&record->walk)
		       ? 0
		       : fail(error, EIO, "%s has changed while it was being read", input->name);
}

/** Brings the next event to the top of the heap. Returns 1, or 0 at the end. */
static int advance(struct event_merge *merge, struct ptsight_error *error)
{
	if (merge->has_given) {
		struct open_record *first = merge->heap.items[0];
		bool has_more = event_walk_next_timed(&first->walk);
		heap_replace_first(merge,
				   has_more ? first : merge->heap.items[--merge->heap.count]);
		if (!has_more)
			free_record(first);
		merge->has_given = false;
	}
	for (; merge->next_stretch < merge->catalogue.stretches.count; merge->next_stretch++) {
		const struct stretch *next = &merge->catalogue.stretches.items[merge->next_stretch];
		if (merge->heap.count && next->first_ns > merge->heap.items[0]->walk.time.ns)
			break;
		TRY(open_stretch(merge, next, error));
	}
	if (!merge->heap.count)
		return 0;
	if (!merge->heap.items[0]->bytes)
		TRY(load_record(merge, merge->heap.items[0], error));
	merge->has_given = true;
	return 1;
}

static bool name_thread(struct event_merge *merge, uint32_t tid, const char *name, size_t size)
{
	struct map_entry *entry = map_ensure(&merge->thread_names, tid);
	if (!entry || (!entry->pointer &&
		       !(entry->pointer = arena_alloc(&merge->catalogue.memory, KEPT_NAME_BYTES))))
		return false;
	size = strnlen(name, MIN(size, KEPT_NAME_BYTES - 1));
	((char *)memmove(entry->pointer, name, size))[size] = '\0';
	return true;
}

static bool apply_namings(struct event_merge *merge, uint64_t now_ns)
{
	for (; merge->next_naming < merge->catalogue.namings.count; merge->next_naming++) {
		const struct naming *naming = &merge->catalogue.namings.items[merge->next_naming];
		if (naming->time_ns > now_ns)
			break;
		const char *name = *naming->name
					   ? naming->name
					   : map_get(&merge->thread_names, naming->parent_tid);
		if (name && !name_thread(merge, naming->tid, name, KEPT_NAME_BYTES))
			return false;
	}
	return true;
}

struct merged_event event_decode(const struct catalogue *catalogue, const struct event_walk *walk,
				 struct field_value values[MAX_FIELDS])
{
	const struct definition *definition =
		map_get(&catalogue->definitions_by_id, walk->event.id);
	struct merged_event event = { .stored = walk->event, walk->time, .payload = walk->payload };
	if (unlikely(!definition_is_usable(definition))) {
		event.state = event_walk_loss(walk, &event.loss) ? EVENT_LOST : EVENT_UNKNOWN;
		return event;
	}
	event.definition = definition;
	event.values = values;
	event.state = payload_decode(definition, walk->payload, walk->event.size, values)
			      ? EVENT_DECODED
			      : EVENT_DAMAGED;
	return event;
}

/** Returns false without memory. */
static bool note_trouble(struct event_troubles *troubles, const struct merged_event *event)
{
	uint32_t id = event->stored.id;
	if (event->state != EVENT_UNKNOWN)
		return event->state != EVENT_DAMAGED || map_count(&troubles->damaged_by_id, id, 1);
	troubles->unknown++;
	bool is_named = troubles->unknown_by_id.count < MAX_NAMED_IDS ||
			map_find(&troubles->unknown_by_id, id);
	return !is_named || map_count(&troubles->unknown_by_id, id, 1);
}

int event_merge_open(struct event_merge *merge, struct reader *reader, struct ptsight_error *error)
{
	merge->reader = reader;
	return catalogue_read(&merge->catalogue, reader, error);
}

int event_merge_next(struct event_merge *merge, struct merged_event *event,
		     struct ptsight_error *error)
{
	const struct event_walk *walk;
	for (;;) {
		int more = advance(merge, error);
		if (more <= 0)
			return more;
		walk = &merge->heap.items[0]->walk;
		TRY_MEMORY(apply_namings(merge, walk->time.ns), error);
		if (walk->event.id != PTSIGHT_ID_NAME)
			break;
		if (walk->event.tid != NO_THREAD &&
		    !name_thread(merge, walk->event.tid, (const char *)walk->payload,
				 walk->event.size))
			return fail_no_memory(error);
	}
	merge->troubles.backward += walk->time.ns < merge->last_ns;
	merge->last_ns = MAX(merge->last_ns, walk->time.ns);
	*event = event_decode(&merge->catalogue, walk, merge->values);
	event->thread_name = map_get(&merge->thread_names, walk->event.tid);
	return note_trouble(&merge->troubles, event) ? 1 : fail_no_memory(error);
}

void event_merge_close(struct event_merge *merge)
{
	vector_each(record, &merge->heap)
		free_record(*record);
	vector_fini(&merge->heap);
	map_fini(&merge->thread_names);
	syscall_expander_fini(&merge->expander);
	map_fini(&merge->troubles.unknown_by_id);
	map_fini(&merge->troubles.damaged_by_id);
	catalogue_fini(&merge->catalogue);
}
