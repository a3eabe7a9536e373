// What the files that make up a trace share. Functions that return false or NULL for no other
// stated reason have run out of memory.
#pragma once

#include "trace/trace.h"

/** Sideband, reduced to what applying it takes. */
struct sideband_event {
	uint64_t time_ns, serial;
	enum record_kind kind;
	uint32_t pid, tid;
	union {
		char name[THREAD_NAME_BYTES + 1];
		struct {
			uint32_t pid, tid;
		} parent;
		struct {
			uint64_t start, end, bias;
			struct module *module; // NULL for anonymous memory
		} map;
		struct {
			uint32_t cpu;
			bool ends, is_preempted;
		} turn;
		uint64_t cr3;
		struct record *copy; // of a sample or a line of code, with its arrays after it
	};
};

/** A stretch of a stream that waits to be decoded. */
struct piece {
	uint8_t *bytes; // or NULL
	struct stored stored;
	uint64_t size, done;
	uint64_t offset, reference;
	bool is_begun;
};

/** Where the kernel has cut a stream short. */
struct cut {
	uint32_t owner; // a CPU, or a thread
	uint64_t offset;
};

struct stream {
	struct trace *trace;
	uint32_t number;
	uint32_t cpu;	   // NO_CPU if it is one thread's
	uint32_t pid, tid; // of that thread, or of the one to assume
	struct decoder decoder;
	uint64_t offset; // of the next byte
	uint64_t reference_tsc;
	bool has_begun;
	bool is_after_gap; // a gap has been counted at `offset`

	struct trace_thread *thread; // the one that the decoder is at, or NULL
	struct map own_threads;	     // that stand for one with no id of its own, by process
	size_t turn;		     // how many of its CPU's turns have begun
	uint64_t due_ns;	     // what a paused decoder waits for
	uint64_t limit_ns;	     // up to which it may go, where streams are merged
	size_t program;		     // of its thread, in a trace that is in order
	bool may_enter;
	bool is_tail; // its start has been left out, and no time has been seen since

	VECTOR(struct piece) pieces;
	size_t first_piece;
	struct open_frame frame;
	uint64_t queued_bytes;
	bool has_dropped;
	VECTOR(uint8_t) last_snapshot;
};

struct filter_range {
	uint64_t start, end;
	char *path; // NULL for addresses, and otherwise they are offsets in this file
	bool stops;
};

// tasks.c

struct process *tasks_process(struct trace *trace, uint32_t pid);

/** Returns the thread that had @tid at @time_ns, a new one if none is known. */
struct trace_thread *tasks_thread(struct trace *trace, uint32_t pid, uint32_t tid,
				  uint64_t time_ns);

/** Adds a thread that no id leads to. */
struct trace_thread *tasks_add_thread(struct trace *trace, struct process *process, uint32_t tid);

/** Applies the sideband event of a thread or a process. */
bool tasks_apply(struct trace *trace, const struct sideband_event *event);

/** Tells the observer of the thread's start, if that has not happened. */
bool tasks_observe(struct trace *trace, struct trace_thread *thread);

bool tasks_end_program(struct trace *trace, struct trace_thread *thread, bool for_good);
void tasks_fini(struct trace *trace);

// code.c

/** Finds the module of a RECORD_MAP, for @event. Returns 1, or 0 if there is nothing to map. */
int code_find_module(struct trace *trace, const struct record *record, struct sideband_event *event,
		     struct ptsight_error *error);

/** Applies the sideband event of a RECORD_MAP or RECORD_CHANGING. */
bool code_apply(struct trace *trace, const struct sideband_event *event);

bool code_map(struct trace *trace, uint32_t pid, struct mapping mapping);
bool code_take_line(struct trace *trace, const struct record *record);
bool code_take_name(struct trace *trace, const struct record *record);
bool code_take_piece(struct trace *trace, const struct record *record);

// kernel.c

/** Maps the kernel from the files that the user has named, if there are any. */
int kernel_map_named(struct trace *trace, struct ptsight_error *error);

/** As code_find_module(), for the kernel or one of its modules. */
int kernel_find_module(struct trace *trace, const struct record *record,
		       struct sideband_event *event, struct ptsight_error *error);

// sideband.c

/** Takes sideband: applies it, or keeps it for its round. */
int sideband_queue_record(struct trace *trace, const struct record *record,
			  struct ptsight_error *error);

/** Passes a sample on to the observer, once the sideband up to its time is applied. */
bool sideband_queue_sample(struct trace *trace, const struct record *record);
bool sideband_queue_line(struct trace *trace, const struct record *record);

bool sideband_queue_end_round(struct trace *trace, uint64_t time_ns);

void sideband_queue_fini(struct trace *trace);

// streams.c

/** Returns the stream of a RECORD_TRACE, a new one if need be. */
struct stream *stream_of(struct trace *trace, const struct record *record);

/** Makes sure of a workspace for each of @count lanes. */
bool streams_add_workspaces(struct streams *streams, size_t count);

void stream_make_decoder(struct stream *stream);

/** Tells the decoder what is missing, if its next bytes are from @offset. */
void stream_seek(struct stream *stream, uint64_t offset);

/** Widens the time that the trace covers to where the stream is. */
void stream_note_time(const struct stream *stream);

/** Decodes the next bytes, and returns how many the decoder took. */
size_t stream_feed(struct stream *stream, const uint8_t *bytes, size_t size);

static inline bool stream_owns(const struct stream *stream, const struct cut *cut)
{
	return cut->owner == (stream->cpu != NO_CPU ? stream->cpu : stream->tid);
}

void stream_skip(struct stream *stream, enum gap_kind kind);
void stream_free(struct stream *stream);

/** Returns the time of a reading of the TSC, or UINT64_MAX if that cannot be known. */
uint64_t stream_time_ns(const struct stream *stream, uint64_t packet_tsc);

// queues.c

/** Queues the packets of a RECORD_TRACE. */
bool queue_add(struct stream *stream, const struct record *record);

// The decoder's host functions.
bool queue_waits(const void *host, uint64_t tsc);
void queue_wait(void *host, uint64_t tsc);

void queue_fini(struct stream *stream);

// turns.c

bool turns_apply(struct trace *trace, const struct sideband_event *event);

/** The decoder's host function: see decoder.h. */
bool turns_enter(void *stream, struct decoder *decoder);

void turns_fini(struct trace *trace);

// absences.c

/** Applies the sideband event of a RECORD_SWITCH. */
bool absences_apply(struct trace *trace, const struct sideband_event *event);

/** Tells the observer of the absences of @thread, which has @left, up to its turn at @time_ns. */
bool absences_report(struct trace *trace, struct trace_thread *thread, struct departure left,
		     uint64_t time_ns);

void absences_fini(struct trace *trace);

// filter.c

/** Reads the filter that a trace was recorded with. */
int filter_parse(struct trace *trace, const char *text, struct ptsight_error *error);

/** The decoder's host function. */
bool filter_leaves_out(void *stream, struct decoder *decoder, uint64_t vaddr);

void filter_fini(struct trace *trace);
