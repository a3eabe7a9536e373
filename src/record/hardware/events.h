// A set of events: one for each thread on each CPU, with one ring for each CPU. One thread on the
// CPU -1, without `inherit`, makes a set with a single ring that follows that thread.
#pragma once

#include "record/hardware/machine.h"
#include "record/hardware/ring.h"
#include "record/proc.h"

#define EVERY_PROCESS (-1) // in place of a thread

struct event_plan {
	const char *what; // for messages
	struct perf_event_attr lead;
	struct perf_event_attr sideband; // has a size if there is to be one beside each lead
	const char *filter;		 // or NULL
	struct ring_sizes sizes;
};

struct descriptors {
	VECTOR(int) all;
};

/** The events of one CPU. */
struct channel {
	int cpu;
	struct ring ring; // of the first lead
	struct descriptors leads, sidebands;
	size_t ended_leads;  // so many, from the first, have no thread or descendant left
	size_t watched_lead; // the same, as events_wait() knows it, which another thread may call
};

struct events {
	VECTOR(struct channel) channels;
};

/** Opens the set, without those @threads that have ended. After a failure it is empty. */
int events_open(struct events *events, const struct event_plan *plan, const struct cpu_list *cpus,
		const struct id_list *threads, struct ptsight_error *error);
void events_close(struct events *events);

/** Switches all leads, with the copies that have been inherited. */
void events_enable(const struct events *events, bool on);
void events_enable_sideband(const struct events *events);

/** Waits until a ring or @fd, unless that is -1, wants reading, or a signal comes; false without
 * memory. */
bool events_wait(struct events *events, int fd, unsigned timeout_ms);

/** Tells whether every thread of the set has ended, and every descendant. */
bool events_have_ended(struct events *events);

/** Opens an event that writes to the ring of @channel, and adds it to @list. */
int channel_join(const struct channel *channel, const char *what,
		 const struct perf_event_attr *attr, pid_t tid, struct descriptors *list,
		 struct ptsight_error *error);

void descriptors_control(const struct descriptors *list, unsigned long request, uintptr_t argument);

/** Moves @ended, a count from the first, past those that have nothing left to follow. */
bool descriptors_have_ended(const struct descriptors *list, size_t *ended);

void descriptors_close(struct descriptors *list);
