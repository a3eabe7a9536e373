// Finding LLDB or GDB, and starting it so that it connects to the stub.
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/vector.h"
#include "cli/debug/terminal.h"

enum debugger_kind {
	DEBUGGER_ANY,
	DEBUGGER_LLDB,
	DEBUGGER_GDB,
};

struct debugger {
	enum debugger_kind kind;
	bool is_batch;
	VECTOR(const char *) commands;

	char path[PATH_MAX];
	char scripts[PATH_MAX]; // the folder of LLDB's
	pid_t pid;
};

/** Settles the `kind`, and finds what that needs. */
int debugger_find(struct debugger *debugger, struct ptsight_error *error);

int debugger_start(struct debugger *debugger, const char *program, const char *socket_path,
		   struct shared_terminal *terminal, struct ptsight_error *error);
