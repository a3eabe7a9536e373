// Execute breakpoints on the marked functions, in every thread. Their hits have rings of their own,
// so that a function which is called very often costs no sideband.
#pragma once

#include "record/backend.h"
#include "record/hardware/events.h"

#define HIT_RING_BYTES (16ul << 10)

/** Something that the sideband has told, to be acted on in the order of time. */
struct code_change {
	uint64_t time_ns;
	enum {
		CHANGE_EXEC,
		CHANGE_MAP,
		CHANGE_MARK,
	} type;
	uint32_t pid;
	uint64_t start, size;
	uint64_t mapping; // stands for a file at an address
	enum mark_kind kind;
};

struct breakpoint {
	uint32_t pid; // 0 once that process runs another program; its children may not
	uint64_t vaddr, mapping;
	unsigned kinds; // a bit for each enum mark_kind
	struct descriptors events;
	size_t ended_events;
};

struct breakpoints {
	struct events rings;
	struct perf_event_attr attr;
	VECTOR(struct code_change) changes;
	VECTOR(struct breakpoint) all;
	bool has_warned;
};

/** What the threads have reached since the last look. */
struct hits {
	uint64_t counts[MARK_KINDS];
	uint64_t latest_ns[MARK_KINDS];
	bool are_incomplete;
};

/** Opens the rings, for @threads and their descendants, with the clock and fields of @model. */
int breakpoints_open(struct breakpoints *breakpoints, const struct perf_event_attr *model,
		     const struct cpu_list *cpus, const struct id_list *threads,
		     struct ptsight_error *error);
void breakpoints_close(struct breakpoints *breakpoints);

/** Takes note of a RECORD_MAP or RECORD_EXEC; false without memory. */
bool breakpoints_note(struct breakpoints *breakpoints, struct marks *marks,
		      const struct record *record);

/** Sets and removes breakpoints as the noted records ask. One that fails is an omission. */
int breakpoints_update(struct breakpoints *breakpoints, struct recorder *recorder,
		       struct ptsight_error *error);

/** Empties the rings, with @scratch as room for a record. */
struct hits breakpoints_take_hits(struct breakpoints *breakpoints,
				  uint8_t scratch[MAX_KERNEL_RECORD_BYTES]);
