// The guest's serial ports, which QEMU writes to files in the work folder.
#pragma once

#include "record/vm/work.h"

enum port {
	PORT_CONSOLE,
	PORT_OUTPUT = 1, // the program's, and so with the numbers of its descriptors
	PORT_ERRORS = 2,
	PORTS,
};

#define PORT_FILE "port%d"

struct ports {
	int fds[PORTS];
	int count; // of those that are open
	bool is_output_gone;
};

/** Creates the files. Always call auto_ports(). */
int ports_open(struct ports *ports, const struct work *work, struct ptsight_error *error);
void auto_ports(struct ports *ports);

/** Passes on what the program has written since the last call. */
void ports_forward(struct ports *ports);

/** Tells whether the kernel has got as far as init. */
bool console_has_booted(const struct work *work);

enum guest_ending {
	GUEST_REFUSED = -1, // to start the program
	GUEST_DIED = -2,
};

/** Says what the console has for the user. Returns the program's status, or a guest_ending. */
int console_report(const struct work *work, bool was_interrupted);
