// The simulated kernel's tasks, as its notes tell of them. The trace hears of one when it first
// runs in the flow, or is started by one that has.
#pragma once

#include "input/gem5/cores.h"

// Each CPU has an idle task, and all have the id 0. The trace tells them apart above any real id.
#define FIRST_IDLE_TID (4u << 20)
#define TASK_NAME_BYTES 16

struct task_memory {
	struct guest_space space;
	bool is_announced;
	uint64_t start_tick; // of the exec that made it, or 0
};

struct task {
	uint32_t pid, tid;
	char name[TASK_NAME_BYTES];
	struct task_memory *memory;
	struct simulated_thread *thread; // NULL until it is announced
	bool has_new_program;		 // which the trace gets when the kernel returns to it
	uint64_t fork;			 // unless 0, names the stack that it has when it does
	struct core *parents_core;	 // on which that was copied
	uint32_t window;		 // of the flow, in which it last ran; or 0
};

struct simulated_tasks {
	struct cores *cores;
	struct map by_tid, memory_by_pid;
	VECTOR(struct task_memory *) memories;
	struct arena arena;
};

/** Returns the task with @stamp on @cpu, a new one if none is known; or NULL without memory. */
struct task *tasks_find(struct simulated_tasks *tasks, uint64_t stamp, uint32_t cpu);

int tasks_announce(struct simulated_tasks *tasks, struct task *task, struct ptsight_error *error);

int tasks_rename(struct simulated_tasks *tasks, struct task *task, const char *name, uint64_t tick,
		 struct ptsight_error *error);
int tasks_map(struct simulated_tasks *tasks, uint32_t pid, struct guest_mapping mapping,
	      struct ptsight_error *error);

/** Stores the child with @stamp. */
int tasks_fork(struct simulated_tasks *tasks, struct task *parent, uint64_t stamp, uint64_t tick,
	       struct task **out, struct ptsight_error *error);

/** A thread that executes a program takes its process's id, which @stamp has. */
int tasks_exec(struct simulated_tasks *tasks, struct task *task, uint64_t stamp, const char *name,
	       uint64_t tick, struct ptsight_error *error);

/** Tells the trace of that program, after the steps of @core so far if that is not NULL. */
int tasks_enter_program(struct simulated_tasks *tasks, struct task *task, struct core *core,
			struct ptsight_error *error);

/** Likewise of the task's end. */
int tasks_end(struct simulated_tasks *tasks, struct task *task, struct core *core,
	      struct ptsight_error *error);

void simulated_tasks_fini(struct simulated_tasks *tasks);
