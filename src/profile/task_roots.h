// The roots of the calling-context tree: a node for each program, and beneath it for each thread.
#pragma once

#include "result/summary.h"
#include "trace/trace.h"

/** All zeros has none so far. */
struct task_roots {
	struct map functions; // of programs, and of their other threads, by a hash of the name
	size_t own_threads;
};

/**
 * Adds the time of @thread in @process to the tasks of @tables, and returns it, or NULL without
 * memory.
 */
const struct tree_task *task_roots_add(struct task_roots *roots, enum tree_roots kind,
				       struct tables *tables, struct modules *modules,
				       const struct trace_thread *thread,
				       const struct process *process);

/** Gives @task the name that its thread has ended it with; false without memory. */
bool task_rename(struct tree_task *task, const struct tree *tree, struct modules *modules,
		 const char *name);
