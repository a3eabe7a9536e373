// Tracing the threads of a process that a debugger controls: each into a ring of its own, which is
// read while the process stands still.
//
// Functions that return an int return 0, or a negative errno value with @error filled in. A tracer
// is for one thread at a time.
#ifndef PTSIGHT_TRACER_H
#define PTSIGHT_TRACER_H

#include <stddef.h>
#include <stdint.h>

#include <ptsight/ptsight.h>

#ifdef __cplusplus
extern "C" {
#endif

/** In place of a thread's id: the whole process, with the threads that are yet to start. */
#define PTSIGHT_ALL_THREADS 0

struct ptsight_tracer;

void ptsight_tracer_close(struct ptsight_tracer *tracer);

/** Starts to trace @tid into a ring of @ring_bytes, rounded up to a power of two. */
int ptsight_tracer_start(struct ptsight_tracer *tracer, uint32_t tid, uint64_t ring_bytes,
			 struct ptsight_error *error);
int ptsight_tracer_stop(struct ptsight_tracer *tracer, uint32_t tid, struct ptsight_error *error);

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
