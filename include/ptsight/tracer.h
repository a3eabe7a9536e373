// Tracing the threads of a process that a debugger controls: each into a ring of its own, which is
// read while the process stands still.
#ifndef PTSIGHT_TRACER_H
#define PTSIGHT_TRACER_H

#include <ptsight/log.h>

#ifdef __cplusplus
extern "C" {
#endif

/** In place of a thread's id: the whole process, with the threads that are yet to start. */
#define PTSIGHT_ALL_THREADS 0

struct ptsight_tracer;

/** Opens a tracer that uses Intel PT on the process @pid. It traces no thread yet. */
int ptsight_tracer_open(uint32_t pid, struct ptsight_tracer **out, struct ptsight_error *error);

/** Stops all tracing. @tracer may be NULL. */
void ptsight_tracer_close(struct ptsight_tracer *tracer);

/**
 * Looks for new threads and code, as every function below does. Under PTSIGHT_ALL_THREADS hardware
 * traces a new thread from then on, so a debugger calls this as soon as it learns of one.
 */
int ptsight_tracer_update(struct ptsight_tracer *tracer, struct ptsight_error *error);

/** Starts to trace @tid into a ring of @ring_bytes, rounded up to a power of two from 4096. */
int ptsight_tracer_start(struct ptsight_tracer *tracer, uint32_t tid, uint64_t ring_bytes,
			 struct ptsight_error *error);

/** Stops tracing @tid, and drops its ring. */
int ptsight_tracer_stop(struct ptsight_tracer *tracer, uint32_t tid, struct ptsight_error *error);

struct ptsight_tracer_options {
	uint32_t size;	     // sizeof this struct as the caller compiled it
	const char *backend; // "pt" or "soft"
	uint64_t ring_bytes; // 0 if the thread is not traced
	uint64_t used_bytes; // of the ring, as far as they can be decoded
	uint64_t config;     // as IA32_RTIT_CTL and perf_event_attr.config have it
};

/** Fills in @options, whose `size` is set. PTSIGHT_ALL_THREADS means the threads yet to start. */
int ptsight_tracer_get_options(struct ptsight_tracer *tracer, uint32_t tid,
			       struct ptsight_tracer_options *options, struct ptsight_error *error);

/** Writes every ring to a perf.data file. A file that is at @path becomes PATH.old. */
int ptsight_tracer_save(struct ptsight_tracer *tracer, const char *path,
			struct ptsight_error *error);

/**
 * Opens a part of the log of @tid as it is now; it does not depend on the tracer afterwards. An
 * offset beyond the log fails with ERANGE.
 */
int ptsight_log_open(struct ptsight_tracer *tracer, uint32_t tid,
		     const struct ptsight_log_options *options, struct ptsight_log **out,
		     struct ptsight_error *error);

/** A thread as the debugger numbers it. */
struct ptsight_thread {
	uint32_t index, tid;
};

/**
 * Runs a `processor-trace` command, such as "show-instr-log -c 20 2", and stores its output in
 * @text, which ptsight_text_free() releases. The first of @threads is the selected one.
 */
int ptsight_tracer_run(struct ptsight_tracer *tracer, const char *command,
		       const struct ptsight_thread *threads, size_t thread_count, char **text,
		       struct ptsight_error *error);
void ptsight_text_free(char *text);

#ifdef __cplusplus
}
#endif

#endif
