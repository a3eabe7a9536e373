// What the runtime inside a traced process and the recorder outside it share. Freestanding.
//
// All traced threads and the recorder map one segment: a `struct shmem`, then the memory
// of each slot. A thread owns one slot, with two single-producer rings: the branch log, and notes
// on everything else. The program can scribble on all of it, so the recorder trusts none of it.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"
#include "event/syscall/capture.h"
#include "record/software/halt.h"
#include "record/software/probe_protocol.h"
#include "record/software/shared_code.h"
#include "record/software/time_protocol.h"

#define MAX_SLOTS 4096
#define STANDARD_SIGNALS 32
#define SIGNAL_COUNT 64
#define LOG_CHUNKS 8
#define LOG_CHUNK_BYTES (256ul << 10)
#define NOTE_RING_BYTES (64ul << 10)

// A chunk is the end of one of a slot's areas, or all of it. An inaccessible page follows each
// area. Translated code never checks for room: it faults.
#define LOG_CHUNK_STRIDE (LOG_CHUNK_BYTES + PAGE_BYTES)
#define SLOT_BYTES (NOTE_RING_BYTES + LOG_CHUNKS * LOG_CHUNK_STRIDE)

/**
 * The first byte of each entry in the branch log. It is written last, and a fresh chunk is filled
 * with LOG_END, so the recorder can find the end of the log of a thread that was killed.
 *
 * With `holds_calls`, a call is not logged, and its return is a LOG_TAKEN, as in PT. The calls that
 * are still open are logged before any entry but an outcome, a LOG_TARGET, LOG_SYSCALL or
 * LOG_RESUME. See runtime/calls.h.
 */
enum log_kind {
	// One byte each.
	LOG_NOT_TAKEN,
	LOG_TAKEN,
	// The first word of a log_entry.
	LOG_PLACE, // address: a branch that it is about to run, as a place for a PSB in a loop
	// This byte and a whole address: the target of an indirect call or jump that needs no hint.
	LOG_TARGET,
	// A log_entry without `extra`; `sp` is from before the instruction.
	LOG_CALL,	  // address: where it returns to
	LOG_EARLIER_CALL, // likewise, for one that was held back while other branches were logged
	LOG_RETURN,	  // address: the target
	LOG_JUMP,	  // address: the target
	// A whole log_entry.
	LOG_CALL_INDIRECT, // address: where it returns to; extra: the target
	LOG_RESUME,	   // the program runs from address; extra: the time
	LOG_SYSCALL,	   // it enters the kernel; extra: when, if LOG_ARGUMENTS told of the call
	LOG_INTERRUPT,	   // it stops before the instruction at address
	LOG_POSITION,	   // it is about to run address; extra: the time
	// In these four, `extra` is the TSC.
	LOG_TIME, // it is about to run the call, return or indirect jump at address; sp: a
		  // `margins`
	LOG_TIMED_CONDITIONAL, // likewise a conditional branch that may leave its function
	LOG_TIMED_JUMP, // it has run the direct jump at address, in code without known functions
	LOG_TIMED_EXIT, // it has left its function by the jump or plain instruction at address
	// These three tell of a system call, and have two words in `sp` and `extra`.
	LOG_ARGUMENTS, // address: a `syscall_word`. The call's first two start it anew
	LOG_CAPTURED,  // address: the argument << 8 | how many more of its bytes those words hold
	LOG_RESULT,    // the result, and the nanoseconds that it took
	LOG_HINT,      // address: an enum hint_kind; extra: its value
	LOG_END = 0xff,
};

struct log_entry {
	uint64_t kind_and_address; // the kind in the low byte, then a signed 56-bit address
	uint64_t sp;
	uint64_t extra;
};

static inline uint64_t syscall_word(uint32_t number, unsigned count, unsigned first_argument)
{
	return (uint64_t)number << 16 | count << 8 | first_argument;
}

/** How far a function extends around an instruction. All zeros: it is not known. */
struct margins {
	uint32_t before, after;
};

#define LOG_PLACE_BYTES 8
#define LOG_TARGET_BYTES 9
#define LOG_SHORT_ENTRY_BYTES 16

/** For any kind but the outcomes of conditional branches, and LOG_END. */
static inline unsigned log_entry_bytes(enum log_kind kind)
{
	return kind == LOG_PLACE	  ? LOG_PLACE_BYTES
	       : kind == LOG_TARGET	  ? LOG_TARGET_BYTES
	       : kind < LOG_CALL_INDIRECT ? LOG_SHORT_ENTRY_BYTES
					  : sizeof(struct log_entry);
}

enum note_kind {
	NOTE_START,	// a new thread; see `start`
	NOTE_NAME,	// the thread's new name follows
	NOTE_MAP,	// executable memory; a file's path follows, if that is known
	NOTE_CHANGING,	// the range now takes its bytes from NOTE_CODE
	NOTE_CODE,	// the bytes now at `range.start` follow
	NOTE_PROBLEM,	// a message follows, on something that the recording lacks
	NOTE_UNTRACED,	// likewise, on a whole process
	NOTE_HAND_BACK, // likewise, on why its own process runs on natively
	NOTE_EVENT,	// of a tracepoint; its payload follows
	NOTE_PROBE,	// see `probe`, and `struct fetched`
	NOTE_PERF_MAP,	// the process has opened that, or written to it; see `perf_map`
	NOTE_KILLED,	// the thread has waited for a child that a signal killed; see `killed`
	NOTE_TIME,	// a time_note follows
};

struct note {
	uint32_t kind;
	uint32_t payload_size; // what follows is padded to 8 bytes
	uint64_t time_ns;
	union {
		struct {
			uint64_t start, size, file_offset;
			uint64_t inode; // of a mapped file
			int32_t fd;	// which stays open until the note is read
			bool is_file;
		} range;
		struct {
			uint32_t parent_pid, parent_tid;
			uint32_t shares_memory;
		} start;
		struct {
			uint64_t size, is_opened;
		} perf_map;
		struct {
			uint32_t pid, signal;
		} killed;
		struct {
			uint32_t index;
			uint64_t call_ns; // 0 unless the function returns
		} probe;
		uint32_t event_id;
	};
};

#define MAX_NOTE_PAYLOAD 4096

enum slot_state {
	SLOT_FREE,
	SLOT_CLAIMED, // for a thread that has not started yet
	SLOT_RUNNING, // pid, tid and serial are set
	SLOT_DONE,    // the thread will log no more
};

/** A thread sets a request and sleeps on it until the recorder has put an answer in its place. */
enum slot_request {
	REQUEST_NONE,
	REQUEST_ATTACH,	     // I am about to exec: follow me
	REQUEST_DETACH,	     // the exec failed
	REQUEST_SNAPSHOT,    // I have reached the trigger
	REQUEST_LEAVE,	     // my process can only go on natively
	REQUEST_IDENTITY,    // I am in other namespaces: find my ids, and `clock_offset_ns`
	REQUEST_CLOCK,	     // find only the latter
	REQUEST_DONATE,	     // I have made an extract
	REQUEST_WATCHPOINTS, // I am new, and lack them
	REQUEST_HALT,	     // the debugger must hear of me; this one gets no answer
	ANSWER_YES,
	ANSWER_NO,
};

enum limit_kind {
	LIMIT_ADDRESS_SPACE,
	LIMIT_DATA,
	LIMIT_KINDS
};

/** The limits that the program has set on its memory, which outlast an exec. */
struct memory_limits {
	struct memory_limit {
		uint64_t soft, hard;
		uint64_t is_set;
	} kinds[LIMIT_KINDS];
};

/** What a runtime leaves to that of the next program. */
struct legacy {
	struct memory_limits limits;
	uint64_t filters;    // the address of a `struct filters`, or 0
	uint64_t filter_set; // the thread's
	uint64_t lacks_tsc;  // by PR_SET_TSC
	uint64_t seed;	     // see runtime/repeatable.h
};

enum waypoint_action {
	WAYPOINT_TRIGGER = 1,
	WAYPOINT_START = 2,
	WAYPOINT_STOP = 4,
	WAYPOINT_ENTER = 8,  // a call of its probe begins
	WAYPOINT_FETCH = 16, // and has its arguments in their places
};

/** An instruction at the start of a function that the user has marked. */
struct waypoint {
	uint64_t vaddr : 48;
	uint64_t actions : 6;
	uint64_t probe : 10;
};

#define MAX_WAYPOINTS_PER_MAPPING 128

struct fatal_signal {
	uint32_t number;
	uint32_t has_address;
	uint64_t address; // of the fault
};

struct log_chunk {
	uint32_t start; // from that of the first area
	uint32_t used;	// once the thread has gone on to the next
};

struct slot {
	// Written by the thread.
	_Alignas(64) _Atomic uint32_t state;
	_Atomic uint32_t request;
	uint32_t pid, tid; // as the recorder knows them, but for the thread's own until
			   // REQUEST_IDENTITY is answered
	uint32_t parent_pid;
	uint32_t is_process;		     // rather than one more thread; set when it is claimed
	struct fatal_signal fatal;	     // set before SLOT_DONE, if that ends the process
	uint64_t runtime;		     // its address, or 0 if the memory is another process's
	uint64_t serial;		     // slots in the order of their creation
	_Atomic uint64_t log_head;	     // chunk number * LOG_CHUNK_STRIDE + offset
	_Atomic uint32_t note_head;	     // bytes, wrapping
	struct log_chunk chunks[LOG_CHUNKS]; // by their numbers, wrapping
	struct legacy legacy;		     // before REQUEST_ATTACH
	struct donation donation;

	// Written by the recorder.
	_Alignas(64) _Atomic uint32_t chunks_read;
	_Atomic uint32_t note_tail;
	_Atomic uint32_t has_waiter;	 // set by a thread before it sleeps on either
	_Atomic uint32_t waypoint_count; // in the file of the last NOTE_MAP
	struct waypoint waypoints[MAX_WAYPOINTS_PER_MAPPING];
	_Atomic uint32_t bounds; // of that mapping; see shmem_bounds()

	_Atomic bool lacks_file; // the recorder could not open that file
	int64_t clock_offset_ns; // how far the thread's CLOCK_MONOTONIC is ahead of the recorder's
	struct slot_time time;
	struct slot_slowness slowness;
	struct halt halt;
};

#define SHMEM_MAGIC UINT64_C(0x0074686769737470) // "ptsight"

struct shmem {
	uint64_t magic; // tells another recorder that the process is taken
	// A robust futex that the recorder holds: the kernel sets FUTEX_OWNER_DIED in it when the
	// recorder dies, however that happens.
	_Atomic uint32_t recorder_futex;
	_Atomic uint32_t stopped;      // nobody reads the logs any more
	_Atomic uint32_t closed;       // nor will the recorder take the runtime out of any process
	_Atomic uint32_t pulse;	       // see life_sign_beat()
	_Atomic uint32_t deserted;     // a thread has set `stopped`, as the pulse stood still
	_Atomic uint32_t paused;       // by WAYPOINT_STOP, or until WAYPOINT_START
	_Atomic uint32_t has_intruder; // some process can write to another's memory; see seals.h
	uint32_t recorder_pid;	       // which samples come from
	_Atomic uint32_t slots_used;   // none beyond so many has ever been claimed
	_Atomic uint64_t next_serial;
	_Atomic uint32_t slots_started; // changes whenever a slot becomes SLOT_RUNNING
	_Atomic uint32_t doorbell;	// the recorder sleeps on it
	_Atomic uint32_t recorder_asleep;
	_Atomic uint64_t handled_ns[SIGNAL_COUNT + 1]; // when the program last took each signal
	struct shmem_time time;
	uint32_t syscall_shapes[KNOWN_SYSCALLS];
	_Atomic uint32_t extracts_made;
	struct shared_file files[SHARED_FILES];
	struct slot slots[MAX_SLOTS];
	struct debugging debugging;
	struct probe probes[MAX_PROBES];
};

#define SHMEM_HEADER_BYTES ALIGN_UP(sizeof(struct shmem), PAGE_BYTES)

static inline uint8_t *slot_memory(struct shmem *shmem, const struct slot *slot)
{
	return (uint8_t *)shmem + SHMEM_HEADER_BYTES + (slot - shmem->slots) * SLOT_BYTES;
}

// A timed recording has bitmaps after its slots, with a bit for each byte of a mapping at which a
// function starts or ends. The recorder writes each once, before the mapping's code can run.
#define SHMEM_BOUNDS_BYTES (128ul << 20)

/** Returns the bitmap at the word @index, or NULL for 0. */
static inline uint64_t *shmem_bounds(struct shmem *shmem, uint32_t slot_count, uint32_t index)
{
	return index ? (uint64_t *)slot_memory(shmem, shmem->slots + slot_count) + index : NULL;
}

static inline uint8_t *slot_log(uint8_t *slot_memory)
{
	return slot_memory + NOTE_RING_BYTES;
}

/** Returns a free slot as SLOT_CLAIMED, or a null pointer. */
static inline struct slot *slot_claim(struct shmem *shmem, uint32_t slot_count)
{
	for (uint32_t i = 0; i < slot_count; i++) {
		struct slot *slot = &shmem->slots[i];
		uint32_t expected = SLOT_FREE;
		if (slot->state == SLOT_FREE &&
		    atomic_compare_exchange_strong(&slot->state, &expected, SLOT_CLAIMED)) {
			slot->serial = shmem->next_serial++;
			for (uint32_t used = 0; used <= i;)
				if (atomic_compare_exchange_strong(&shmem->slots_used, &used,
								   i + 1))
					break;
			return slot;
		}
	}
	return 0;
}

/** Publishes a claimed slot as that of a running thread. */
static inline void slot_start(struct shmem *shmem, struct slot *slot, uint32_t pid, uint32_t tid)
{
	slot->pid = pid;
	slot->tid = tid;
	slot->state = SLOT_RUNNING;
	shmem->slots_started++;
}
