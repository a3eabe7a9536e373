// A recorder runs a program, or joins one that runs, and turns what it does into records.
#pragma once

#include <signal.h>

#include "perfdata/record.h"

#define DEFAULT_LINGER_NS (2 * NS_PER_SECOND)
#define DEFAULT_CODE_CACHE_BYTES (256ul << 20)
#define MIN_CODE_CACHE_BYTES (256ul << 10)
#define MAX_CODE_CACHE_BYTES (512ul << 20)
#define MAX_FILTERS 8
#define MAX_PROBED 64

enum backend {
	BACKEND_AUTO, // Intel PT where it should lose nothing, and otherwise software
	BACKEND_SOFT,
	BACKEND_PT,
	BACKEND_LBR,
	BACKEND_EVENTS, // only tracepoints
	BACKEND_QEMU,	// the same, under QEMU
	BACKENDS,
};

/** What happens when any thread reaches the first instruction of a marked function. */
enum mark_kind {
	MARK_TRIGGER, // a snapshot is written
	MARK_START,   // tracing starts, with that instruction
	MARK_STOP,    // tracing stops before it, until the next start
	MARK_KINDS,
	MARK_ARGUMENTS = MARK_KINDS, // events are made; any number of functions may have this one
};

/** Decodes the @count @records, and stores how often a conditional branch was taken in them. */
typedef int branch_counter(const struct record *records, size_t count, uint64_t *taken,
			   struct ptsight_error *error);

struct feed;

/** A sink's way to take the flow without packets, where the recorder has it so. */
struct flow_sink {
	/** Readies @feed for the stream of @record, a RECORD_TRACE; false without memory. */
	bool (*open)(void *context, const struct record *record, struct feed *feed);
	void *context;
};

struct recorder_options {
	enum backend backend;
	char *const *argv;  // the program to run, or NULL
	pid_t pid;	    // or else the process to join, or 0
	uint64_t linger_ns; // how long to wait for children that outlive the program

	uint64_t snapshot_bytes; // keep only this much of each thread's latest trace; 0 for all
	uint64_t trigger_limit;	 // the recording ends with this many triggered snapshots
	bool names_scripts;	 // see environment.h
	bool is_repeatable;	 // likewise, and runtime/repeatable.h
	bool compresses;	 // the packets of the trace file
	const char *marks[MARK_KINDS]; // names of functions, or NULL

	// For the software recorder.
	uint64_t code_cache_bytes;	// for each of its zones
	const char *probed[MAX_PROBED]; // the functions of --args
	size_t probed_count;
	uint64_t slow_ns;	    // unless 0, the trigger is the end of a call that took so long
	bool is_debugged;	    // see debuggee.h
	bool with_timing;	    // read the clock at each call and return
	bool without_syscalls;	    // their arguments and results
	bool without_hints;	    // write only what PT hardware would
	struct flow_sink flow_sink; // if nobody needs the packets; or zeros

	// For QEMU, if `argv` is its command for a whole machine.
	char *const *guest_argv;  // what the machine is to run, or NULL
	bool counts_instructions; // in place of time

	// For the hardware.
	bool system_wide; // for as long as the program runs, or without one until it is stopped
	bool with_kernel;
	bool without_user;
	bool without_cycles;
	bool is_live;	       // somebody is watching, so packets should come soon
	uint64_t buffer_bytes; // of each ring of packets; 0 for the default
	uint64_t period;       // cycles between branch stacks; 0 for the default
	const char *pt_terms;  // as in perf's intel_pt/TERMS/, or NULL
	const char *filters[MAX_FILTERS];
	size_t filter_count;
	const char *kernel_folder;   // where to keep the kernel's code and symbols, or NULL
	branch_counter *count_taken; // which BACKEND_AUTO needs, as the decoder lies above us

	/** Runs in the new process just before exec, to set its descriptors and signals. */
	void (*prepare)(void *context);
	/** Tells the user of something that is not recorded, and why. */
	void (*warn)(void *context, const char *message);
	void *context;
};

struct recorder;

const char *backend_name(enum backend backend);
int backend_parse(const char *name, enum backend *backend, struct ptsight_error *error);

/**
 * Picks the back end, and readies the program or the process without letting it feel that yet. It
 * fails with ENOENT if the program is not found, and with EACCES or ENOEXEC if it cannot be run;
 * never with those for another reason. All calls on one recorder must come from the same thread.
 */
int recorder_open(const struct recorder_options *options, struct recorder **out,
		  struct ptsight_error *error);

/** Returns which back end runs, and why, as in "using Intel PT (pt)". */
const char *recorder_choice(const struct recorder *recorder);

/** Starts recording. The records go to @sink, from this call and those below. */
int recorder_start(struct recorder *recorder, struct sink sink, struct ptsight_error *error);

/**
 * Passes on what has been logged, waiting up to @timeout_ms if nothing has. Returns 1, or 0 once a
 * program that it started has ended; without one, once the recording has. After a failure the
 * program runs on unrecorded.
 */
int recorder_poll(struct recorder *recorder, unsigned timeout_ms, struct ptsight_error *error);

/** A sink that takes long over a record calls this now and then, so that samples stay on time. */
void recorder_keep_time(struct recorder *recorder);

/** Passes on the latest trace of a flight recording, which goes on. */
int recorder_snapshot(struct recorder *recorder, struct ptsight_error *error);

/** Ends the recording, but not the program. @reason is stored if that still runs. */
int recorder_stop(struct recorder *recorder, enum end_reason reason, struct ptsight_error *error);

/** Tells whether the program has signal @number pending, or has taken it since @time_ns. */
bool recorder_saw_signal(const struct recorder *recorder, int number, uint64_t time_ns);

pid_t recorder_program_pid(const struct recorder *recorder);

/** Returns the signal once after each time that one has stopped the program, and otherwise 0. */
int recorder_take_stop(struct recorder *recorder);

/** Sends a signal to the program, or its process group. If it has ended, the lingering ends. */
void recorder_signal(struct recorder *recorder, int number, bool to_group);

/** Tells whether the program, or the process that was joined, has ended. */
bool recorder_program_ended(const struct recorder *recorder);

/** Returns the wait status of the program, which has ended; 0 if that is not known. */
int recorder_wait_status(const struct recorder *recorder);

/** Tells whether the recording holds a crash, and stores the thread that it struck, or 0. */
bool recorder_has_crash(const struct recorder *recorder, uint32_t *tid);

/** A program that was never started is killed; one that runs is left to run. */
void recorder_close(struct recorder *recorder);
DEFINE_AUTO(recorder, recorder_close)
