// A double of the kernel's perf interface, which behaves as Linux 6.12 does. It stands in for
// src/record/hardware/kernel.c. tests/support/machine.py describes a machine to it, in the folder
// that PTSIGHT_MACHINE names:
//
//   sys/, proc/  the files that the recorder sees
//   quirks/      conditions that no such file shows
//   script       what the CPUs do; a piece is played each time that the recorder waits (waiting.c)
//   log          written here: what the recorder has asked for
//
// With quirks/real, every event is also opened in the real kernel, PT and LBR as dummies. The
// records then come from there, and only the packets from the script. With quirks/eager, the script
// is also played when events are polled without waiting, as a debugger's tracer does.
#pragma once

#include "base/macros.h"
#include "record/hardware/kernel.h"

#define MAX_EVENTS 1024
#define MAX_CPUS 63
#define MAX_COPIES 16
#define PT_FOLDER "/sys/bus/event_source/devices/intel_pt/"

struct buffer {
	struct perf_event_mmap_page *page;
	size_t records_size;
	uint64_t lost;

	uint8_t *packets;
	size_t packets_size;
	bool overwrites;
	uint64_t watermark;
	uint64_t published, written, limit; // running counts of packet bytes
};

/** A thread's own state of a PT event. One that is not inherited has a single copy. */
struct copy {
	uint32_t tid;
	bool is_off;
	bool is_marked; // for want of room: it goes off when it is next scheduled out
};

struct event {
	bool is_open, is_enabled, is_pt;
	struct perf_event_attr attr;
	pid_t tid;
	int cpu;
	struct buffer own, *buffer;

	// For PT.
	bool is_active;	 // a copy is scheduled in
	bool is_running; // and has room
	bool is_partial; // what it has not published yet has a hole
	bool has_started;
	struct copy copies[MAX_COPIES];
	size_t copy_count;
};

/** Who runs where, and when. */
struct world {
	uint64_t tsc;
	bool has_ended;
	bool lags, races; // how the last piece of the script has ended
	struct task {
		uint32_t pid, tid; // 0 while the CPU runs nothing that is traced
	} running[MAX_CPUS];
	struct event events[MAX_EVENTS]; // by descriptor
};

extern struct world world;

#define event_each(item)                                                                  \
	for (struct event *item = world.events; item < world.events + MAX_EVENTS; item++) \
		if (item->is_open)

/** Returns the number in one of the machine's files, or 0. */
int64_t setting(const char *path, int base);
bool has_capability(unsigned number);
unsigned online_cpus(void);

FILE *open_in_machine(const char *path, const char *mode);
PRINTF(1) void note(const char *format, ...);

/** Sets errno and returns -1. */
int refuse(int reason);

uint64_t now_ns(void);

/** Plays the next piece of the script; false once that is over. */
bool play(void);

/** Writes a record, or counts it as lost. One that is no sample gets its trailer here. */
void write_record(struct event *event, uint32_t type, uint16_t misc, struct task task,
		  const void *body, size_t size);

/** Tells whether @event is that of the recorder's self-test, which the log names only as such. */
static inline bool is_self_test(const struct event *event)
{
	return event->is_pt && event->tid == 0 && event->cpu < 0;
}

/** Writes what the CPU would have since @event was enabled. */
void trace_self_test(struct event *event);

/** Returns who runs on the CPU of @event; or if that follows a thread, the thread while it runs. */
struct task task_of(const struct event *event);

static inline uint64_t packets_tail(const struct buffer *buffer)
{
	return __atomic_load_n(&buffer->page->aux_tail, __ATOMIC_ACQUIRE);
}

/** Tells whether @event is on for the thread that runs. Only then does it write sideband. */
bool is_on_now(struct event *event);

void schedule_in(struct event *event);
void schedule_out(struct event *event);

/** The thread @tid takes over the running one's copy as it is, and leaves that its own. */
void swap_copies(struct event *event, uint32_t tid);

/** Enabling does nothing to a copy that is on, even if it has stopped. */
void switch_copies(struct event *event, bool on);

/** Stops and starts the output of an active event, with nothing untraced in between. */
void restart_output(struct event *event);

void write_packets(struct event *event, const uint8_t *bytes, size_t size);
