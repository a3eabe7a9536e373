// The command that runs a program, or the user's own command for QEMU, with the plugin.
#pragma once

#include <limits.h>

#include "record/recorder.h"

#define USER_QEMU "qemu-x86_64"
#define SYSTEM_QEMU "qemu-system-x86_64"

struct qemu_command {
	VECTOR(char *) argv;
	char *plugin_option;
	char program[PATH_MAX];
};

/** Fails unless @name, USER_QEMU or SYSTEM_QEMU, is on the PATH. */
int qemu_check_installed(const char *name, struct ptsight_error *error);

/** Asks @qemu for its version, and compares that with @release, such as "8.2". */
bool qemu_is_at_least(char *qemu, const char *release);

/** The plugin is to write to this process's @pipe_fd. Always call qemu_command_fini(). */
int qemu_command_init(struct qemu_command *command, const struct recorder_options *options,
		      int pipe_fd, struct ptsight_error *error);
void qemu_command_fini(struct qemu_command *command);
