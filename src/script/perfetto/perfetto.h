// What the files of the perfetto export share.
#pragma once

#include "script/perfetto/packets.h"
#include "script/perfetto/timeline_job.h"
#include "session/event_places.h"
#include "stack/slice_limit.h"

struct perfetto {
	struct timeline_job *job;
	struct session *session;
	struct event_merge *events; // or NULL
	struct packets packets;
	struct timeline timeline;
	struct slice_limit limit;

	// tracks.c
	struct map tasks; // by pid and tid, which is 0 for a process
	struct arena task_memory;

	// slices.c
	VECTOR(struct function_strings) strings; // by function
	uint64_t slices;
	uint64_t short_calls, deep_calls;

	// points.c
	struct event_places places; // on the axis of instructions
	bool wants_places;
	struct map spans; // by the track of their thread, and their name
	uint64_t unplaced;
	uint64_t until_ns;		 // of --time
	uint64_t syscalls, max_syscalls; // that pass the filter, and that are written
};

/** A process, a thread, or a CPU that stands for one. */
struct task {
	const char *name;
	uint64_t track, points_track, syscalls_track; // 0 until it is needed
	bool has_lane;
	uint64_t losses;
};

// tracks.c. Each returns false or NULL without memory.

/** Notes the names that the threads and processes had at their ends. */
bool tasks_name_all(struct perfetto *perfetto, const struct summary *summary);

/** Gives @lane its `track`. */
bool tasks_add_lane(struct perfetto *perfetto, struct lane *lane);

/** Returns the task of @event, which has its `track`. */
struct task *tasks_find_for_event(struct perfetto *perfetto, const struct merged_event *event);

// slices.c

struct timeline_sink slices_sink(struct perfetto *perfetto);

// points.c

/** Writes the events that pass @filter. If it `wants_places`, it decodes up to the last. */
int points_write(struct perfetto *perfetto, const struct event_filter *filter,
		 struct ptsight_error *error);
