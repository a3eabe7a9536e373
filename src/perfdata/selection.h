// The part of a run that its reader chooses: some threads, and a window of time.
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "perfdata/completeness.h"

#define THREAD_NAME_BYTES 16

struct chosen_name {
	char text[THREAD_NAME_BYTES + 1];
	bool was_met;
};

static inline bool chosen_name_is(const struct chosen_name *chosen, const char *name)
{
	const size_t kept_by_kernel = 15;
	return strncmp(chosen->text, name, kept_by_kernel) == 0;
}

/** All zeros is every thread. */
struct selection {
	VECTOR(uint32_t) tids;
	VECTOR(uint32_t) pids;
	VECTOR(struct chosen_name) names; // of processes
	struct map named;		  // by pid: 1 if its latest name is one of those
};

/** Takes note that a process is now called @name; false without memory. */
bool selection_note_name(struct selection *selection, uint32_t pid, const char *name);

/** Tells whether @name, as the kernel cuts it, is among those of @selection. */
bool selection_has_name(const struct selection *selection, const char *name);

/** Tells whether @selection, which may be NULL, leaves any thread out. */
static inline bool selection_is_set(const struct selection *selection)
{
	return selection &&
	       (selection->tids.count || selection->pids.count || selection->names.count);
}

static inline bool selection_has_ids(const struct selection *selection, uint32_t pid, uint32_t tid)
{
	if (!selection_is_set(selection))
		return true;
	vector_each(chosen, &selection->tids)
		if (*chosen == tid)
			return true;
	vector_each(chosen, &selection->pids)
		if (*chosen == pid)
			return true;
	return map_number(&selection->named, pid);
}

static inline void selection_fini(struct selection *selection)
{
	vector_fini(&selection->tids);
	vector_fini(&selection->pids);
	vector_fini(&selection->names);
	map_fini(&selection->named);
}

/** All zeros is the whole trace. */
struct time_window {
	uint64_t from_ns, until_ns; // the end is 0 if there is none
	bool is_relative;	    // to the start of the trace
};

static inline bool window_is_set(const struct time_window *window)
{
	return window->from_ns || window->until_ns;
}

static inline void window_anchor(struct time_window *window, uint64_t start_ns)
{
	if (window->is_relative)
		*window =
			(struct time_window){ start_ns + window->from_ns,
					      window->until_ns ? start_ns + window->until_ns : 0 };
}

/** Adds what @selection, which may be NULL, and @window leave out. */
static inline void completeness_add_choices(struct completeness *completeness,
					    const struct selection *selection,
					    const struct time_window *window)
{
	completeness_add(completeness, OMISSION_THREADS, selection_is_set(selection), NULL);
	completeness_add(completeness, OMISSION_WINDOW, window_is_set(window), NULL);
}
