// What the files of ptsight.ko have of each other.
#pragma once

#define pr_fmt(format) "ptsight: " format

#include <linux/bitops.h>

/** gem5 takes dozens of cycles for a BSR, and a task's state, which needs one, is mostly 0 or 1. */
static __always_inline int quick_fls(unsigned int bits)
{
	return likely(bits <= 2) ? bits : fls(bits);
}
#define fls quick_fls

#include <linux/tracepoint.h>
#include <linux/version.h>

#include "slots.h"

// A slot is its CPU's, and from Linux 6.13 on some probes are called with preemption on.
#define PROBES_ARE_PREEMPTIBLE (LINUX_VERSION_CODE >= KERNEL_VERSION(6, 13, 0))

static __always_inline void probe_begin(void)
{
	if (PROBES_ARE_PREEMPTIBLE)
		preempt_disable_notrace();
}

static __always_inline void probe_end(void)
{
	if (PROBES_ARE_PREEMPTIBLE)
		preempt_enable_notrace();
}

// transport.c

/** @name is auto, qemu, gem5 or none. */
int transport_open(const char *name);
void transport_close(void);
bool transport_is_open(void);

/** A probe of the module's own. A list of these ends with one that has no name. */
struct watcher {
	const char *name;
	void *probe;
	struct tracepoint *tracepoint; // while the probe is on it
};

void watchers_attach(struct watcher *watchers);
void watchers_detach(struct watcher *watchers);

/** The text of a definition, as docs/format.md has it. */
struct definition {
	size_t size; // PTSIGHT_MAX_PAYLOAD_BYTES if it has been cut
	char text[PTSIGHT_MAX_PAYLOAD_BYTES];
};

__printf(2, 3) void definition_add(struct definition *definition, const char *format, ...);

/** Returns its id. */
u32 definition_send(const struct definition *definition);

/** Turns a slot that is too small for its event into the count of a loss, and commits it. */
void commit_too_large(struct ptsight_record *record);

// fields.c

struct known_event {
	const char *group, *name;
	void *probe;	  // its data is the head of an m5_sum that is not the last
	void *gem5_probe; // the same, or one that needs no slot
	u32 fixed_bytes;  // of its payload
	void (*describe)(struct definition *definition);
};

/** Returns the event of the kernel proper that is called @name, if it is in groups.h. */
const struct known_event *known_event_find(const char *name);
bool known_group_exists(const char *group);

// arguments.c

#define MAX_ARGUMENTS 12 // the kernel's own limit

/** The data of raw_probe(). */
struct raw_event {
	u32 id;
	u32 count; // of its arguments
};

struct prototypes;

/** Returns the prototypes of the kernel's tracepoints, or NULL if it does not tell them. */
struct prototypes *prototypes_read(void);
void prototypes_free(struct prototypes *prototypes);

/** Adds a field for each argument of the tracepoint @name, and returns their number. */
u32 prototypes_describe(const struct prototypes *prototypes, const char *name,
			struct definition *definition);

/** Off while probes come and go, as patching their sites sets off thousands of events. */
extern bool raw_probes_are_on;

void raw_probe(const struct raw_event *event, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g,
	       u64 h, u64 i, u64 j, u64 k, u64 l);

// choice.c

/** Sends the events that @patterns name from now on, and no others. A bad name changes nothing. */
int choose_events(const char *patterns);
void choose_no_events(void);

// flow.c

int flow_start(void);
void flow_stop(void);

/** Sends the kernel's code again, if the flow is on. */
void flow_describe_code(void);
