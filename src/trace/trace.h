// A trace as it comes in, from a file or a live recorder: joins each stream's packets with threads,
// code and time, and decodes them for an observer.
//
// Where records come in order, packets are decoded at once. Otherwise sideband waits for a
// RECORD_ROUND to be sorted, and packets wait in queues for trace_work().
#pragma once

#include "flow/decoder.h"
#include "perfdata/frames.h"
#include "perfdata/selection.h"
#include "trace/facts.h"

// Of stored packets, at once. What windows leave unparsed must not add a tiny one at the end.
#define READ_BYTES (16 * (WINDOW_BYTES - MAX_PACKET_BYTES))

enum decoder_choice {
	DECODER_BEST,
	DECODER_EAGER,	   // the same, but it compiles even cold code
	DECODER_SCALAR,	   // the fast walk, without AVX2 or compiled code
	DECODER_REFERENCE, // plain packets, and one instruction at a time
};

/** One program image: a process from its fork or exec to its next exec. */
struct process {
	uint32_t pid;
	struct space own_space;
	struct space *space; // its parent's, after vfork
	struct module *jit;
	char name[THREAD_NAME_BYTES + 1]; // as of its exec, or the first that is known; or empty
};

/** What a thread runs from some time on. */
struct program {
	uint64_t start_ns;
	struct process *process;
	char name[THREAD_NAME_BYTES + 1]; // of the thread, once a later program has replaced it
};

/** A name that a thread gave up other than by an exec. */
struct former_name {
	uint64_t until_ns;
	uint32_t program;
	char name[THREAD_NAME_BYTES + 1];
};

struct trace_thread {
	uint32_t pid, tid; // NO_THREAD where the trace does not tell
	char name[THREAD_NAME_BYTES + 1];
	void *context; // the observer's, and the listener's

	uint64_t start_ns, end_ns;
	struct trace_thread *namesake; // the one that had its id before
	VECTOR(struct program) programs;
	VECTOR(struct former_name) former_names;
	size_t program;		    // the one that its flow has reached
	struct departure left;	    // while no decoder has it
	struct stream *last_stream; // or else the one whose decoder knows that
	struct stream *stream;	    // its own, in a trace that is in order
	uint32_t users;		    // streams that are at it
	bool is_stale;		    // some of its trace is missing, so its stack is unknown
	bool is_over;		    // the observer has been told of its end
};

static inline bool selection_has(const struct selection *selection,
				 const struct trace_thread *thread)
{
	return selection_has_ids(selection, thread->pid, thread->tid);
}

/** Returns the index of the program that @thread ran at @time_ns. */
size_t thread_program_at(const struct trace_thread *thread, uint64_t time_ns);

/**
 * Returns the name that the thread had in @program at @time_ns, or for 0 at its end. Unless
 * @until_ns is NULL, stores when that program gave it another, or UINT64_MAX.
 */
const char *thread_name_at(const struct trace_thread *thread, size_t program, uint64_t time_ns,
			   uint64_t *until_ns);

/** A time during which a thread of a hardware trace had no CPU. */
struct absence {
	uint64_t start_ns, end_ns;
	uint64_t turn_ns; // how long it had had one before, or 0
	bool is_preempted;
};

/** What analyses a trace. Functions that return false have run out of memory. */
struct observer {
	void *context;
	struct listener listener;

	/** Sets the thread's context, before its first packets or samples. */
	bool (*thread_started)(void *context, struct trace_thread *thread);
	/** The thread's stack is no more; it runs on with another, unless @for_good. If this then
	 * clears its context, the thread may be freed. */
	bool (*program_ended)(void *context, struct trace_thread *thread, bool for_good);
	/** Code has been mapped, and none of it decoded yet through this mapping. */
	bool (*mapped)(void *context, const struct mapping *mapping);
	/** Takes a RECORD_SAMPLE, whose thread had the code of @view. */
	bool (*sampled)(void *context, struct trace_thread *thread, struct view *view,
			const struct record *sample);
	/** The thread is about to run again, with the stack that it had before. May be NULL. */
	bool (*absent)(struct trace_thread *thread, const struct absence *absence);
	/** Generated code has a new name, and none of it has been decoded by that. May be NULL. */
	bool (*named)(void *context, const struct jit_name *name);
	/** The thread's flow goes on in its `program`, which may be a new one. May be NULL. */
	bool (*program_entered)(void *context, struct trace_thread *thread);
};

/** Returns one that gives all threads @context. Of @listener, only ran() must be set. */
struct observer bare_observer(void *context, struct listener listener);

/** What may know the outcome of decoding some bytes, and so spare the decoder those. */
struct bypass {
	void *context;
	/** Returns how many bytes from @offset on need not even be read. */
	uint64_t (*spares)(void *context, uint32_t stream, uint64_t offset);
	/** As decoder_feed() for the current stream, but may take less. Spared @bytes are void. */
	size_t (*feed)(void *context, uint32_t stream, uint64_t offset, const uint8_t *bytes,
		       size_t size);
};

/** Where the kernel's code is. Each is NULL if nobody has said. */
struct kernel_files {
	const char *vmlinux;
	const char *folder;	  // with kcore and kallsyms
	const char *fresh_folder; // where a live recorder may have put those by its first mapping
	const char *release;	  // of the kernel that was recorded
};

/** How its reader wants a trace decoded. It is set before the first record; all zeros will do. */
struct trace_plan {
	struct kernel_files kernel_files;
	struct selection *selection; // that is told the name of each process; or NULL
	// Nobody looks before the end. Its time then does not depend on where the bytes were cut.
	bool is_read_whole;
	size_t step_bytes; // if not 0, queued packets are read in this size rather than READ_BYTES
	uint64_t max_queued_bytes; // beyond which the oldest packets are dropped; 0 for no limit

	// With these, all packets wait until the last record has come.
	bool merges;	     // the threads are decoded in the order of time
	uint64_t until_ns;   // and no further than this, which the reader may move; 0 for no limit
	uint64_t tail_bytes; // if not 0, only about this much of the end of each stream is decoded
};

/** The threads and processes, which tasks.c owns. See program_ended() for how long they last. */
struct tasks {
	VECTOR(struct trace_thread *) threads;
	struct map threads_by_tid; // the latest of each id
	VECTOR(struct process *) processes;
	struct map processes_by_pid, processes_by_cr3;
	struct process kernel; // the code that every process has
	uint64_t stamps;       // the counter that numbers the changes of all address spaces
};

/** The records that wait for their round, which sideband.c owns. */
struct sideband_queue {
	VECTOR(struct sideband_event) events;
	uint64_t count;	   // of all so far, which orders those of one time
	uint64_t round_ns; // all sideband up to this time has been applied
	struct view sample_view;
};

/** The streams of packets, which streams.c owns, and what waits in their queues. */
struct streams {
	struct map by_number;
	enum tokeniser_kind tokeniser;
	VECTOR(struct workspace *) workspaces; // by lane, for the decoders that never pause
	struct stream *current;		       // the one that is being decoded
	struct decoder *decoder;	       // that stream's
	struct open_frame frame;	       // for ranges.c
	VECTOR(struct cut) cuts;
	struct stream *unfinished; // in a trace that is in order, the one that has a piece queued
	uint64_t queued_bytes, fed_bytes;
	bool has_cut_tails;	// by the plan's `tail_bytes`
	uint64_t tail_start_ns; // the latest time at which a stream that was cut so begins
};

/** A file of code that the trace itself holds, while its pieces come in. */
struct embedded_file {
	VECTOR(uint8_t) bytes;
	uint64_t size;	     // once it is whole
	struct image *debug; // a whole one that came just before it, or NULL
};

struct trace {
	// The reader sets these.
	struct trace_plan plan;
	enum decoder_choice choice;
	struct observer observer;
	struct bypass bypass; // or zeros

	// The records tell these, and anybody may read them.
	struct setup setup; // without its filter
	struct trace_facts facts;
	struct completeness completeness;
	uint64_t gaps[GAP_KINDS]; // that belong to no thread; the others go to the listener
	bool ended;		  // the end marker has come
	struct modules modules;
	struct graph *graph;

	// Each of these has one owner, and only this folder changes them.
	struct tasks tasks;
	struct sideband_queue sideband;
	struct streams streams;
	struct embedded_file embedded;	    // code.c
	bool has_kcore;			    // kernel.c
	struct map cpus;		    // turns.c
	struct map absences;		    // absences.c, by tid
	VECTOR(struct filter_range) filter; // filter.c
};

int trace_new(const char *symfs, enum decoder_choice choice, struct trace **out,
	      struct ptsight_error *error);
void trace_free(struct trace *trace);
DEFINE_AUTO(trace, trace_free)

/**
 * Takes the next record. The observer must be set. This is the function of a `struct sink`.
 * After packets that are only `stored`, trace_work() must return 0 before the next record.
 */
int trace_take(void *trace, const struct record *record, struct ptsight_error *error);

/** Takes what a RECORD_TRACE would hold through @feed instead. This is a `struct flow_sink`'s. */
bool trace_open_feed(void *trace, const struct record *record, struct feed *feed);

/** Decodes a little of what is queued. Returns 1, or 0 if nothing can be decoded yet. */
int trace_work(struct trace *trace, struct ptsight_error *error);

/** Maps @module into process @pid, as a RECORD_MAP does for a path. */
int trace_map_module(struct trace *trace, uint32_t pid, struct mapping mapping,
		     struct ptsight_error *error);

/** Widens the time that the trace covers to @time_ns, if that is known. */
void trace_note_time(struct trace *trace, uint64_t time_ns);

/** Counts a gap outside any thread's packets. @reason must outlast the trace. */
void trace_note_loss(struct trace *trace, const char *reason);

/** Decodes all that is left and ends every thread, after the last record. */
int trace_finish(struct trace *trace, struct ptsight_error *error);

/** Tells whether packets wait in queues. */
static inline bool trace_defers(const struct trace *trace)
{
	return !trace->setup.is_ordered || trace->plan.merges;
}

/** Returns the time of the packets that are next in line, or UINT64_MAX if there are none. */
uint64_t trace_next_ns(const struct trace *trace);

/** Drops the packets that have not been decoded. */
void trace_drop_rest(struct trace *trace);

// For a listener, while it is being called.
static inline struct decoder *trace_decoder(const struct trace *trace)
{
	return trace->streams.decoder;
}

uint64_t trace_now_ns(const struct trace *trace); // or UINT64_MAX
uint32_t trace_cpu(const struct trace *trace);	  // or NO_CPU

/** Reads @size bytes from @at on of what is @stored. */
int stored_read(const struct stored *stored, uint64_t at, void *bytes, size_t size,
		struct ptsight_error *error);

/** Likewise of packets, which may be in a frame. That stays @open for the next call. */
int stored_read_packets(const struct stored *stored, struct open_frame *open, uint64_t at,
			void *bytes, size_t size, struct ptsight_error *error);
