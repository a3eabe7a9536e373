// Sharing one terminal between a debugger and its program. The program stays in our process group,
// the debugger gets its own, and whichever of them runs has the foreground and its own modes.
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <termios.h>

struct shared_terminal {
	int fd; // -1 if there is none, or we are in its background
	pid_t debugger;
	bool is_debuggers;
	struct termios first_modes, other_modes; // the latter of whoever does not have it
};

struct shared_terminal terminal_open(void);

/** Starts the group of the new process @debugger. It and its parent both call this. */
void terminal_add_debugger(struct shared_terminal *terminal, pid_t debugger);

void terminal_give(struct shared_terminal *terminal, bool to_debugger);

/** Takes the terminal back, with the modes that it had at first. */
void auto_shared_terminal(struct shared_terminal *terminal);
