// The guest's files: busybox, the modules, the program with what it loads, and its job for init.
#pragma once

#include "base/vector.h"
#include "record/vm/kernel.h"

#define INITRAMFS "initramfs" // in the work folder
#define GUEST_FOLDER "/.ptsight"
#define DEFAULT_EVENTS "sched,irq,timer,raw_syscalls"

struct job {
	char *const *argv;
	char program[PATH_MAX]; // where argv[0] is found
	VECTOR(const char *) events, files, modules;
};

/** Builds the modules, writes INITRAMFS, and stores its size. */
int guest_build(const struct job *job, const struct kernel *kernel, const struct work *work,
		uint64_t *size, struct ptsight_error *error);
