// What QEMU's plugin writes to the recorder's pipe: a series of struct stored_event, each with its
// payload. Their times may go back a little.
#pragma once

#include "event/event.h"

#define PLUGIN_NAME "libptsight-qemu.so"
#define PLUGIN_PIPE "pipe="		   // an option: a path that leads to the pipe
#define PLUGIN_COUNTS "clock=instructions" // an option: time is the number of guest instructions
#define PLUGIN_HOLE "places=physical" // an option: QEMU tells physical addresses, as from 8.2 on

/** Ids that are only for the recorder. */
enum wire_id {
	WIRE_BUFFERING = 0x80, // until WIRE_FLUSHED, QEMU's death would lose events
	WIRE_FLUSHED,
	WIRE_EXEC, // the process is about to leave QEMU
	WIRE_EXEC_FAILED,
	WIRE_BAD_RECORD, // a doorbell pointed at something else
	WIRE_LOADED,
};
