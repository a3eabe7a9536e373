// What one pass over a trace tells of its events: their definitions and numbers, the names of
// threads, and which stretches of the file hold which times.
#pragma once

#include "event/definition.h"
#include "event/event.h"
#include "perfdata/completeness.h"
#include "perfdata/reader.h"

#define KEPT_NAME_BYTES 32 // of a thread's name

/** A simulator's clock is finer than a nanosecond. */
struct event_time {
	uint64_t ns;
	uint32_t ps; // beyond those
};

/** Some records in a row, of any streams. */
struct stretch {
	uint64_t start, end; // in the file
	uint64_t first_ns;   // of any of them
};

/** A thread gets a name from the sideband: its own, or else its parent's. */
struct naming {
	uint64_t time_ns, offset;
	uint32_t tid, parent_tid;
	char name[KEPT_NAME_BYTES];
};

/** All zeros is an empty one. */
struct catalogue {
	bool wants_syscalls;	    // as events; set it before any record is taken
	uint64_t syscalls;	    // counted even if they are not wanted
	struct map syscall_numbers; // that have been defined

	VECTOR(struct definition *) definitions;
	struct map definitions_by_id;
	VECTOR(const char *) names; // of the definitions, each once
	struct map names_by_hash;
	VECTOR(struct stretch) stretches;
	VECTOR(struct naming) namings;
	const char *command; // or NULL
	struct arena memory;

	uint64_t events;
	uint64_t lost, lost_by_cause[PTSIGHT_LOSSES + 1]; // the last is any other cause
	uint64_t first_ns, last_ns;			  // of all events and losses
	bool has_time, has_fine_time, has_cpus;

	uint64_t damaged_places, first_damage; // that has its offset in the file
	bool has_end;
	struct completeness completeness; // of the events, once catalogue_read() has returned
};

/** Takes the next record of a file, which must have been parsed. False without memory. */
bool catalogue_take(struct catalogue *catalogue, const struct raw_record *raw,
		    const struct record *record);

/** Takes all records of @reader's file, and puts stretches and namings in the order of time. */
int catalogue_read(struct catalogue *catalogue, struct reader *reader, struct ptsight_error *error);

void catalogue_fini(struct catalogue *catalogue);

static inline bool catalogue_is_empty(const struct catalogue *catalogue)
{
	return !catalogue->has_time && !catalogue->definitions.count;
}

/** Steps through the bytes of a RECORD_EVENTS. */
struct event_walk {
	struct cursor rest; // with `overrun` after damage
	uint32_t ticks_per_ns;

	struct stored_event event;
	const uint8_t *payload;
	struct event_time time;
};

static inline struct event_walk event_walk_of(const struct record *record)
{
	bool has_clock = record->events.ticks_per_ns;
	return (struct event_walk){ { record->bytes, has_clock ? record->size : 0, !has_clock },
				    record->events.ticks_per_ns };
}

/** Moves to the next event. Returns false at the end of the record, or at damage. */
static inline bool event_walk_next(struct event_walk *walk)
{
	if (!walk->rest.left || !cursor_read(&walk->rest, &walk->event, sizeof(walk->event)))
		return false;
	uint64_t ticks = walk->event.time, rate = walk->ticks_per_ns;
	walk->payload = cursor_take(&walk->rest, ALIGN_UP((size_t)walk->event.size, 8));
	walk->time = rate == 1 ? (struct event_time){ ticks }
			       : (struct event_time){ ticks / rate,
						      (uint32_t)(ticks % rate * PS_PER_NS / rate) };
	walk->rest.overrun |= walk->time.ns >= INT64_MAX && walk->event.id != PTSIGHT_ID_DEFINITION;
	return !walk->rest.overrun;
}

/** As event_walk_next(), but only to what has a place in time. */
static inline bool event_walk_next_timed(struct event_walk *walk)
{
	while (event_walk_next(walk))
		if (walk->event.id != PTSIGHT_ID_DEFINITION && walk->event.id != PTSIGHT_ID_FILE)
			return true;
	return false;
}

/** Takes the event at hand, a PTSIGHT_ID_DEFINITION. Returns false without memory. */
bool catalogue_define(struct catalogue *catalogue, const struct event_walk *walk);

/** What a PTSIGHT_ID_LOST says. */
struct event_loss {
	enum ptsight_loss cause; // PTSIGHT_LOSSES for any other
	uint64_t count;
};

/** Returns false if the event at hand is no report of a loss. */
bool event_walk_loss(const struct event_walk *walk, struct event_loss *loss);

/** Returns a cause of loss in a few words, such as "too large". */
const char *loss_cause_name(enum ptsight_loss cause);
