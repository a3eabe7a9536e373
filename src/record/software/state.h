// The software recorder's state, shared by its loop, its rounds of reading, and its ways into
// and out of processes.
#pragma once

#include "record/backend.h"
#include "record/software/alarm.h"
#include "record/software/consumers.h"
#include "record/software/extracts.h"
#include "record/software/flight.h"
#include "record/software/probes.h"
#include "record/software/recall.h"
#include "record/software/sampler.h"
#include "record/software/stream.h"
#include "record/software/tracee.h"

#define MIN_SLEEP_US 50

struct software {
	struct recorder *recorder;
	struct shared_segment segment;
	bool started, recording;
	bool is_abandoned; // the process to be joined has the runtime of a recorder that is gone
	bool has_left;	   // the runtime has been taken out of all processes where that can be done
	struct ptsight_error failure; // of the reading, meanwhile

	bool holds_calls; // see enum log_kind
	bool logs_syscalls;
	bool has_tsc_clock; // see enum clock_source
	bool has_keys;	    // the CPU has protection keys
	struct alarm alarm;
	struct consumers consumers;
	struct extracts extracts;
	struct probes probes;
	struct sampler sampler;
	struct tsc_scale scale; // with --timing
	uint64_t clock_cost_ps; // likewise
	struct flight flight;
	uint64_t ring_bytes;	  // that the packets of new threads go to, or 0
	uint64_t main_ring_bytes; // likewise for the first thread, after an exec
	struct recall halted;
	uint64_t trigger_count;
	uint32_t crashed_pid; // until its snapshot is written
	uint32_t last_crashed_pid;

	VECTOR(struct stream *) streams; // by serial
	bool has_stream[MAX_SLOTS];
	uint32_t slots_started; // as last seen
	uint32_t stream_count;
	struct map
		nested_children; // their pids, by their parent's and the id that it knows them by
	uint64_t death_check_ns, waits_due_ns;
	unsigned sleep_us;
};

// software.c

/** Tells the threads to wait for the recorder no more. */
void stop_reading(struct software *soft);

/** Returns the slot of a thread that has made @request, or NULL. */
struct slot *find_request(const struct software *soft, enum slot_request request);

// rounds.c

/** How far a round reads the logs of threads that run. */
enum reach {
	REACH_PUBLISHED,
	REACH_SETTLED, // also a loop that a thread hangs in, which may never fill a chunk
	REACH_END,     // for the last round
};

/** Claims a slot for a thread that is about to enter the runtime, and stores its stream. */
int open_stream(struct software *soft, pid_t pid, pid_t tid, struct stream **out,
		struct ptsight_error *error);
void free_stream(struct stream *stream);

/** Returns how many threads are new. It looks again until no parent can have been passed over. */
int adopt_new_threads(struct software *soft, struct ptsight_error *error);

/** Returns more than 0 if there was anything to read. */
int run_round(struct software *soft, enum reach reach, struct ptsight_error *error);

void mark_process_over(struct software *soft, uint32_t pid, bool by_exec);

/** A thread that is killed, or whose process exits, cannot say so itself. */
void find_deaths(struct software *soft);

/** Tells, once, that a process of a flight recording has crashed, and all its threads are read. */
bool crash_is_over(struct software *soft);

// attach.c

/** Puts the runtime into every thread of the process that is to be joined. */
int attach_process(struct software *soft, struct ptsight_error *error);

// detach.c

/** Lets every process run natively, and warns of those that cannot. */
void detach_all(struct software *soft);

/** Takes the runtime out of the process of @slot, which asks for that, or tells it to leave by
 * itself. */
void detach_on_request(struct software *soft, struct slot *slot);

/** Takes the runtime of a recorder that is gone out of the process that is to be joined. */
void detach_abandoned(struct software *soft);

// exec.c

/** Returns what any runtime is told, for the process of @tid. */
struct payload new_payload(const struct software *soft, pid_t tid);

/** Puts the runtime into a process that stays stopped at its exec; @untraced tells if not.
 * It takes over @filters, which may be NULL. */
int start_program(struct software *soft, pid_t pid, const struct legacy *legacy,
		  struct filters *filters, struct ptsight_error *untraced,
		  struct ptsight_error *error);

/** Answers the threads that ask to be followed, and starts the programs of those that got there. */
int serve_execs(struct software *soft, struct ptsight_error *error);

/** Stops following threads into exec. */
int release_tracees(struct software *soft, struct ptsight_error *error);

/** While the first process is followed, only ptrace may wait for it. */
bool program_is_seized(const struct software *soft);
