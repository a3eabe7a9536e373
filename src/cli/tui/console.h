// A terminal of its own for the program, while the view has the real one.
//
// A keeper process collects what the program writes there, and copies it to the real terminal once
// the view has closed. It does so even if ptsight is killed, so no output is lost, and the program
// never hangs on it.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct console {
	int master, slave;
	int spool;   // an unnamed file with all output so far
	int channel; // to the keeper
	pid_t keeper;
};

#define CONSOLE_CLOSED ((struct console){ -1, -1, -1, -1, 0 })

int console_open(struct console *console, struct ptsight_error *error);

/** Runs in the program's process: puts the console wherever the real terminal was. */
void console_attach(const struct console *console);

/** Gives the program @size bytes of input. What it has no room for is dropped. */
void console_type(const struct console *console, const char *bytes, size_t size);

/** Stores the end of the output as a string, and returns its length. */
size_t console_tail(const struct console *console, char *buffer, size_t size);

/** Has all output so far copied to the real terminal, and all later output as it comes. */
void console_release(const struct console *console);

void console_close(struct console *console);
