// The one currency between recorders, trace files and decoders: perf's records, parsed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"
#include "image/image.h"
#include "packet/config.h"

#define MAX_RECORD_BYTES 60000 // but for RECORD_TRACE
#define PADDING_BYTES 8	       // perf.data rounds each piece of a stream up to this
#define ANONYMOUS_PATH "//anon"
#define KERNEL_PATH "[kernel.kallsyms]" // then the name of the symbol whose address is the offset
#define KERNEL_PID UINT32_MAX		// of the mappings that every process has
#define KERNEL_FOLDER_SUFFIX ".kernel"	// beside a trace file, with kcore and kallsyms
#define CR3_TAG_BITS 0xfffu		// the PCID, which is left out of a record's
#define NO_CPU UINT32_MAX
#define NO_THREAD UINT32_MAX

#define LOST_TEXT "the recorder lost part of the trace" // a file keeps no other

enum record_kind {
	RECORD_HEADER,	   // text: the back end; `setup`. It comes first
	RECORD_COMMAND,	   // text: the command line, for people to read
	RECORD_CONDITIONS, // `conditions`
	RECORD_EXEC,	   // text: the name of the program that replaces the process's memory
	RECORD_NAME,	   // text: the thread's new name
	RECORD_FORK,	   // a new thread or process; `parent`
	RECORD_SHARE,	   // the process just forked uses the memory of `parent`
	RECORD_EXIT,	   // the thread has ended
	RECORD_MAP,	   // text: the path; `map`
	RECORD_CHANGING,   // `map`: from now on this range takes its bytes from RECORD_CODE
	RECORD_CODE,	   // bytes: what is now at `map.start`
	RECORD_IMAGE,	   // bytes: a `piece` of the file that the next RECORD_MAP names
	RECORD_JIT_NAME,   // text: what the process calls its code at `map` from now on
	RECORD_TRACE,	   // bytes: PT packets; `trace`
	RECORD_LOST,	   // text: why some of the recording is missing here; `loss`
	RECORD_SWITCH,	   // the thread starts or ends a turn on a CPU; `turn`
	RECORD_SAMPLE,	   // `sample`; bytes: the latest PT packets, if it has any
	RECORD_SPACE,	   // the process gets new memory, which the CPU knows by `cr3`
	RECORD_ROUND,	 // all sideband up to its time has come, and the packets of the turns till
			 // then
	RECORD_EVENTS,	 // bytes: see event/event.h; `events`
	RECORD_SYSCALLS, // bytes: see event/syscall/stored.h; `events.stream`
	RECORD_OMISSION, // text: what of the run is not recorded, and why; `omission`
	RECORD_CRASH,	 // a signal that struck the thread has killed its process; `crash`
	RECORD_END,	 // `end`. A recording without one was cut short
};

/** Turns a TSC into nanoseconds: zero + (tsc * multiplier >> shift). */
struct tsc_clock {
	uint64_t zero;
	uint64_t multiplier; // 0 if the rate is unknown
	uint32_t shift;
};

/** How a recording was made. */
struct setup {
	// Sideband precedes the packets that need it, and a thread's exit follows all of them.
	// Otherwise only the records' times tell their order.
	bool is_ordered;
	bool per_cpu;	  // each stream is a CPU's, and RECORD_SWITCH tells its threads apart
	bool system_wide; // it covers every process
	bool with_kernel;
	bool is_snapshot; // it holds only the latest trace before some moments
	bool may_overlap; // and each RECORD_TRACE is one of those, which may repeat earlier packets
	bool is_ring;	  // each stream is a copy of one, so it may start in the middle of a packet
	bool is_foreign;  // another tool made it
	bool has_jit_names; // all that the run gave, so no file of them is to be looked for
	bool names_scripts; // runtimes were asked to name their code
	bool is_compressed; // see frames.h
	bool is_attached;   // by that tool, to processes that were running

	bool has_pt;
	struct trace_config pt;
	struct tsc_clock clock;
	const char *filter; // as PERF_EVENT_IOC_SET_FILTER takes it, or NULL

	// The event whose samples have branch stacks. All zeros: there is none.
	struct {
		uint32_t type;
		uint64_t config, period, branch_sample_type;
	} sampling;
};

/** What the counts of a run depend on beside its code and its input. */
struct conditions {
	bool is_known;
	bool is_repeatable;
	bool has_random_addresses;
	uint32_t cpu, environment, folder; // hashes
};

enum loss_kind {
	LOSS_OTHER,
	LOSS_TRUNCATED, // the kernel's ring of packets was full
	LOSS_SIDEBAND,	// its ring of records was
};

enum end_reason {
	END_WHOLE,
	END_SIZE_LIMIT,
	END_DISK_FULL,
	END_STOPPED,	   // while the program still ran
	END_CHILDREN_LEFT, // the program is whole, but processes that it started run on
	END_AS_ASKED,	   // the program runs on, and no more of it was wanted
};

/** A way in which a result is less than the whole run. */
enum omission {
	// RECORD_OMISSION stores these by number.
	OMISSION_OTHER,
	OMISSION_UNTRACED, // a process
	OMISSION_ATTACHED,
	OMISSION_PAUSED,
	OMISSION_LOST_EVENTS,
	LAST_STORED_OMISSION = OMISSION_LOST_EVENTS,

	// Other records tell of these.
	OMISSION_ENDED_EARLY,
	OMISSION_CHILDREN_LEFT,
	OMISSION_SNAPSHOT,
	OMISSION_FILTER,
	OMISSION_SAMPLED,

	// These come of the reading.
	OMISSION_GAPS,
	OMISSION_SPINS,
	OMISSION_RUNNING,
	OMISSION_THREADS,
	OMISSION_WINDOW,
	OMISSIONS,
};

/** Where bytes lie in a file. */
struct stored {
	int fd;
	const char *path; // to open, or NULL to use `fd`; it lasts as long as the source
	uint64_t offset;
	uint32_t frame_size, size; // unless 0, that many bytes there are a frame of this many
};

struct record {
	enum record_kind kind;
	uint32_t pid, tid;
	uint64_t time_ns;
	const char *text;
	const uint8_t *bytes;
	size_t size;
	union {
		const struct setup *setup;
		struct {
			uint32_t pid, tid;
		} parent;
		struct {
			uint64_t start, size, file_offset;
			struct identity identity;
			const char *symbol_path; // another file with the symbols, or NULL
			bool is_named; // by the user, so it is mapped as it is, even under
				       // KERNEL_PID
		} map;
		struct {
			uint32_t stream;    // one for each CPU, or else for each thread and program
			uint64_t offset;    // of these bytes in the stream
			uint64_t reference; // a whole TSC near them
			uint32_t cpu;	    // only in a recording per CPU
			struct stored stored; // where the packets are, if `bytes` is NULL
			const uint8_t *frame; // for a writer that compresses: them, if that is done
			size_t frame_size;
		} trace;
		struct {
			uint32_t stream, ticks_per_ns;
		} events;
		struct conditions conditions;
		uint64_t cr3;
		struct {
			enum loss_kind kind;
			uint32_t cpu;	 // only in a recording per CPU
			uint64_t offset; // for LOSS_TRUNCATED: where in the stream the cut lies
			uint64_t count;	 // for LOSS_SIDEBAND: of the records
		} loss;
		struct {
			uint32_t cpu;
			bool ends;
			uint32_t other_pid, other_tid; // the next or previous thread, or NO_THREAD
			bool is_preempted;	       // it ends, and the thread is still runnable
		} turn;
		struct {
			uint32_t cpu; // or NO_CPU
			uint64_t ip, period;
			const uint8_t *branches; // of struct perf_branch_entry, the newest first
			size_t branch_count;
			const uint8_t *callers; // 64-bit addresses, the innermost first, among
						// context marks
			size_t caller_count;
		} sample;
		struct {
			uint64_t offset, whole_size;
		} piece;
		enum omission omission;
		struct {
			int signal;
			bool is_of_program; // rather than of one of its descendants
			bool has_address;
			uint64_t address; // of the fault
		} crash;
		struct {
			enum end_reason reason;
			bool has_status; // the program has ended, and is the recorder's child
			int wait_status;
		} end;
	};
};

/** Tells whether a RECORD_MAP with @path is of memory that no file stands behind. */
static inline bool is_anonymous_path(const char *path)
{
	static const char *const starts[] = {
		ANONYMOUS_PATH, "[anon",	  "[heap]",  "[stack",
		"/dev/zero",	"/anon_hugepage", "/memfd:", "/SYSV"
	};
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (starts_with(path, starts[i]))
			return true;
	return !*path;
}

/** A consumer of records. What a record points at lasts only for the call. */
struct sink {
	int (*take)(void *context, const struct record *record, struct ptsight_error *error);
	void *context;
};

static inline int sink_take(const struct sink *sink, const struct record *record,
			    struct ptsight_error *error)
{
	return sink->take(sink->context, record, error);
}
