// The software recorder's state, shared by its loop, its rounds of reading and its following of
// exec.
#pragma once

#include "record/backend.h"
#include "record/software/segment.h"
#include "record/software/stream.h"

#define MIN_SLEEP_US 50

struct software {
	struct recorder *recorder;
	struct shared_segment segment;
	bool started, recording;

	VECTOR(struct stream *) streams; // by serial
	bool has_stream[MAX_SLOTS];
	uint32_t slots_started; // as last seen
	uint32_t stream_count;
	uint64_t death_check_ns;
	unsigned sleep_us;
};

// rounds.c

/** Returns the stream of a slot whose ids are set, or NULL without memory. */
struct stream *add_stream(struct software *soft, struct slot *slot);
void free_stream(struct stream *stream);

/** Returns how many threads are new. It looks again until no parent can have been passed over. */
int adopt_new_threads(struct software *soft, struct ptsight_error *error);

/** Returns more than 0 if there was anything to read. The @last round reads every log to its end.
 */
int run_round(struct software *soft, bool last, struct ptsight_error *error);

void mark_process_over(struct software *soft, uint32_t pid, bool by_exec);

/** A thread that is killed, or whose process exits, cannot say so itself. */
void find_deaths(struct software *soft);

// exec.c

/** Puts the runtime into a process that stays stopped at its exec; @untraced tells if not. */
int start_program(struct software *soft, pid_t pid, const struct memory_limits *limits,
		  struct ptsight_error *untraced, struct ptsight_error *error);

/** Answers the threads that ask to be followed, and starts the programs of those that got there. */
int serve_execs(struct software *soft, struct ptsight_error *error);

/** Stops following a thread. Returns 1 if the list of streams has changed. */
int release_tracee(struct software *soft, struct stream *stream, struct ptsight_error *error);

/** While the first process is followed, only ptrace may wait for it. */
bool program_is_seized(const struct software *soft);
