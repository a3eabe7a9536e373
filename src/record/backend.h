// What each back end provides, and the state that they have in common.
#pragma once

#include "record/jit_files.h"
#include "record/launch.h"
#include "record/marks.h"
#include "record/native/rings.h"
#include "record/recorder.h"
#include "record/sideband.h"

/** The functions of recorder.h of the same names. */
struct recorder_operations {
	int (*start)(struct recorder *recorder, struct ptsight_error *error);
	int (*poll)(struct recorder *recorder, unsigned timeout_ms, struct ptsight_error *error);
	int (*snapshot)(struct recorder *recorder, struct ptsight_error *error);
	int (*stop)(struct recorder *recorder, enum end_reason reason, struct ptsight_error *error);
	void (*keep_time)(struct recorder *recorder); // or NULL
	bool (*saw_signal)(const struct recorder *recorder, int number,
			   uint64_t time_ns);	  // or NULL
	void (*close)(struct recorder *recorder); // releases `backend`
};

struct recorder {
	// Set by the back end as it opens.
	const struct recorder_operations *operations;
	void *backend;

	struct recorder_options options;
	char choice[sizeof(struct ptsight_error) + 64]; // it may quote a refusal
	struct sideband sideband;			// has the sink
	struct jit_files jit_files;
	struct marks marks;
	struct event_rings rings; // if the program runs natively
	bool had_events;	  // at the last look

	pid_t pid; // of the program, or of the process that was joined; 0 if there is neither
	bool ended;
	int stop_signal;
	bool has_sent_end;
	int wait_status;
	bool has_crash, has_program_crash; // in the trace
	uint32_t crashed_tid;		   // of the program, or else of the first child; or 0
	struct map killed;	// the signal of each such child, or 0 once it is in the trace
	uint32_t only_tid;	// if the program is known to have had no other thread
	uint64_t linger_end_ns; // 0 until the program has ended
};

/** Each back end's start. After a failure, recorder_close() still calls any `close`. */
int software_open(struct recorder *recorder, struct ptsight_error *error);
int native_open(struct recorder *recorder, struct ptsight_error *error);
int qemu_open(struct recorder *recorder, struct ptsight_error *error);

/** As child_fork(), for @argv. Its tracepoints go to the `rings` if those are open, or to QEMU. */
int recorder_fork_for_events(struct recorder *recorder, char *const *argv, struct child *child,
			     struct ptsight_error *error);

int recorder_drain_events(struct recorder *recorder, struct ptsight_error *error);

static inline void recorder_warn(const struct recorder *recorder, const char *message)
{
	recorder->options.warn(recorder->options.context, message);
}

/** Notes that the process @pid has ended with the wait status @status, if it is the program. */
void recorder_note_death(struct recorder *recorder, pid_t pid, int status);

/** Looks whether the program that was started has ended or stopped. */
void recorder_check_program(struct recorder *recorder);

/** Tells whether there is still time to wait for children. The first call starts that time. */
bool recorder_may_linger(struct recorder *recorder);

/** Stores in the trace that the recording lacks something, and gives the user the same @text. */
int recorder_omit(struct recorder *recorder, enum omission kind, const char *text,
		  struct ptsight_error *error);

/** Sends the header, the command, and what the options leave out from the start. */
int recorder_send_begin(struct recorder *recorder, const char *backend, const struct setup *setup,
			struct ptsight_error *error);

/** Sends @crash, a RECORD_CRASH that lacks only `is_of_program`, and notes it. */
int recorder_send_crash(struct recorder *recorder, struct record crash,
			struct ptsight_error *error);

/** Sends RECORD_END, and says what the user should know of how the recording ended. */
int recorder_send_end(struct recorder *recorder, enum end_reason reason, uint64_t time_ns,
		      struct ptsight_error *error);

/** Takes a parent's word that @signal has killed its child @pid. Returns false without memory. */
bool recorder_note_killed(struct recorder *recorder, uint32_t pid, int signal);
