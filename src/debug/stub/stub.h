// A stub of the GDB remote protocol, for GDB and LLDB, with a program under the software recorder.
// All threads halt together. A debugger that used ptrace would see the code cache instead.
#pragma once

#include "record/recorder.h"

struct stub_options {
	struct recorder_options recorder;

	/** Is told, with the recorder's context, before the program runs and after it halts. */
	void (*running)(void *context, bool is_running);
};

struct stub;

/** Starts the program, and halts it before its first instruction. It fails as recorder_open(). */
int stub_open(const struct stub_options *options, struct stub **out, struct ptsight_error *error);

/** Returns the process that is debugged, or 0 if there is none any more. */
pid_t stub_program(const struct stub *stub);

/** Takes over the socket @fd, to which a debugger is connected. */
void stub_connect(struct stub *stub, int fd);

/** Forgets a debugger that has hung up, and kills the program unless that is for the next one. */
void stub_disconnect(struct stub *stub);

/** Works for up to about @timeout_ms. Returns 1, or 0 once the debugger has hung up. */
int stub_serve(struct stub *stub, unsigned timeout_ms, struct ptsight_error *error);

/** Halts a running program with SIGINT, unless within @delay_ms it has had one of its own. */
void stub_interrupt(struct stub *stub, unsigned delay_ms);

/** Kills the program, unless the debugger has detached from it. */
void stub_close(struct stub *stub);
DEFINE_AUTO(stub, stub_close)
