// A trace's events in the order of time, decoded. Those of the same time keep the file's order.
//
// Memory holds only the records whose times overlap, which is one for each stream.
#pragma once

#include "event/catalogue.h"
#include "event/payload.h"
#include "event/syscall/expand.h"

#define MAX_NAMED_IDS 8
#define CPU_AS_THREAD 0x80000000u // beyond any tid

enum event_state {
	EVENT_DECODED,
	EVENT_LOST,    // it stands for events that were not recorded
	EVENT_UNKNOWN, // its id has no usable definition
	EVENT_DAMAGED, // its payload does not fit its definition
};

/** What it points at lasts until the next one is read. */
struct merged_event {
	enum event_state state;
	struct stored_event stored;
	struct event_time time;
	const char *thread_name; // or NULL
	const uint8_t *payload;
	const struct definition *definition; // if it is decoded or damaged
	const struct field_value *values;    // if it is decoded
	struct event_loss loss;		     // if it is lost
};

/** Decodes the event at hand into @values. The name of its thread is left out. */
struct merged_event event_decode(const struct catalogue *catalogue, const struct event_walk *walk,
				 struct field_value values[MAX_FIELDS]);

/** Each CPU has an idle thread of its own, and all have the tid 0. */
static inline uint32_t event_thread(const struct merged_event *event)
{
	uint32_t tid = event->stored.tid;
	return tid && tid != NO_THREAD ? tid : CPU_AS_THREAD | event->stored.cpu;
}

/** Returns the time of the call that @event is the return of, or 0 for any other event. */
static inline uint64_t event_call_time(const struct merged_event *event)
{
	size_t size = event->stored.size;
	return event->state == EVENT_DECODED && event->definition->kind == EVENT_RETURN &&
			       size >= sizeof(uint64_t)
		       ? load_u64(event->payload + size - sizeof(uint64_t))
		       : 0;
}

/** Returns false unless @event is of a system call that has returned. */
static inline bool event_syscall_duration(const struct merged_event *event, uint64_t *duration_ns)
{
	if (event->state != EVENT_DECODED || event->definition->kind != EVENT_SYSCALL)
		return false;
	const struct field_value *value =
		&event->values[event->definition->field_count - SYSCALL_DURATION_FIELD];
	*duration_ns = value->form == FORM_DECLARED ? load_u64(value->bytes) : 0;
	return value->form == FORM_DECLARED;
}

/** What was wrong with the events that have been read. */
struct event_troubles {
	uint64_t unknown, backward;
	struct map unknown_by_id; // of the first MAX_NAMED_IDS ids
	struct map damaged_by_id;
};

/** All zeros may be closed. */
struct event_merge {
	struct reader *reader;
	struct catalogue catalogue;
	struct event_troubles troubles;

	uint64_t from_ns; // earlier system calls may be left out
	size_t next_stretch, next_naming;
	VECTOR(struct open_record *) heap; // the one with the earliest event first
	bool has_given;			   // the event of the first
	uint64_t last_ns;
	struct map thread_names; // by tid
	struct syscall_expander expander;
	struct field_value values[MAX_FIELDS];
};

/** Reads the catalogue. The input of @reader must be able to seek. Always close it. */
int event_merge_open(struct event_merge *merge, struct reader *reader, struct ptsight_error *error);

/** Returns 1, or 0 at the end. */
int event_merge_next(struct event_merge *merge, struct merged_event *event,
		     struct ptsight_error *error);

void event_merge_close(struct event_merge *merge);
