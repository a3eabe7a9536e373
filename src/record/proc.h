// What /proc tells of a running process.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/vector.h"

#define PROC_NAME_BYTES 32
#define PROC_LINE_BYTES 512

/** Opens /proc/@pid/@name, or returns NULL. */
FILE *proc_open(pid_t pid, const char *name);

/** Returns what follows "@name:" in /proc/@tid/status, or NULL. */
const char *proc_status_field(pid_t tid, const char *name, char line[PROC_LINE_BYTES]);

/** Returns the number there, or -1. */
int64_t status_number(pid_t tid, const char *name);

/** Stores the name of the thread @tid, or "", and returns @name. */
const char *proc_name(pid_t tid, char name[PROC_NAME_BYTES]);

/** Stores the path of the program that @tid runs, or "", and returns @path. */
const char *proc_program(pid_t tid, char path[PATH_MAX]);

/** Returns the user that @tid runs as, or @otherwise if it is gone. */
uid_t proc_user(pid_t tid, uid_t otherwise);

/** Tells whether a process has ended, reaped or not. */
bool proc_is_dead(pid_t pid);

/** Tells whether the thread @tid sleeps in the kernel, or is stopped. */
bool proc_is_asleep(pid_t tid);

/** Tells whether @tid never runs user code, as the workers of io_uring do not. */
bool thread_is_kernels(pid_t tid);

/** Stores when @tid started, on CLOCK_MONOTONIC and never too late; false if it is gone. */
bool proc_start_time(pid_t tid, uint64_t *time_ns);

/** Stores how long @tid has been runnable without a CPU; false if the kernel does not say. */
bool proc_queued_time(pid_t tid, uint64_t *time_ns);

struct id_list {
	VECTOR(pid_t) all;
};

/** Replaces @list with the threads of @pid, or for 0 with all processes; false without memory. */
bool proc_list(pid_t pid, struct id_list *list);

/** Steps through the mappings of a process. */
struct proc_maps {
	FILE *file;
	char *line;
	size_t capacity;

	uint64_t start, end, file_offset, inode;
	bool is_readable, is_writable, is_executable, is_shared;
	const char *path; // or a name in brackets, or ""
};

static inline struct proc_maps proc_maps_open(pid_t pid)
{
	return (struct proc_maps){ .file = proc_open(pid, "maps") };
}

/** Moves to the next executable mapping, or to any; false at the end. */
bool proc_maps_next(struct proc_maps *maps);
bool proc_maps_next_of_any(struct proc_maps *maps);

void auto_proc_maps(struct proc_maps *maps);
