// What a debugger's stub and the runtime share. Freestanding.
//
// A thread that has something to report asks for a halt, and waits. The recorder then orders all
// threads to the checkpoint, and holds them there through ptrace. Only meanwhile does it write
// here.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "x86/emit.h"

#define MAX_BREAKPOINTS 65536
#define MAX_PATCHES 64
#define SIGINFO_BYTES 128
#define MAX_WATCHPOINTS 4      // the CPU's debug registers
#define CATCHABLE_SYSCALLS 512 // the last stands for all later ones too

enum halt_reason {
	HALT_NONE, // another thread's, or the debugger's wish
	HALT_STARTED,
	HALT_BREAKPOINT,
	HALT_STEPPED,
	HALT_SIGNAL,	 // it is not delivered yet
	HALT_WATCHPOINT, // after the instruction, or the system call
	HALT_SYSCALL_ENTRY,
	HALT_SYSCALL_RETURN,
};

enum halt_action {
	ACTION_STAY,
	ACTION_CONTINUE,
	ACTION_STEP, // by one instruction, and on while it is within the range
};

/** A thread of the debugged process while it is halted. */
struct halt {
	uint64_t regs[X86_REGISTERS];
	uint64_t flags, pc, gs_base;
	uint32_t reason;
	uint32_t syscall;     // for the two reasons of that
	uint32_t is_reported; // to the debugger
	uint8_t siginfo[SIGINFO_BYTES];

	uint32_t has_stayed; // since it halted, other threads have run
	uint32_t action;
	uint32_t signal; // to deliver as it goes on, or 0
	uint64_t range_start, range_end;
};

/** It has 1, 2, 4 or 8 bytes, and is aligned to that. A size of 0 is none. */
struct watchpoint {
	uint64_t vaddr;
	uint32_t size;
	uint32_t takes_reads;
};

struct debugging {
	uint32_t is_over;	 // the debugger has let go
	uint32_t generation;	 // changes with all that translated code depends on
	uint32_t logs_places;	 // see LOG_PLACE
	uint64_t passed_signals; // are not reported; signal 1 is the lowest bit

	uint64_t caught_syscalls[CATCHABLE_SYSCALLS / 64];
	struct watchpoint watchpoints[MAX_WATCHPOINTS];

	// Addresses in read-only memory that the debugger has written to in this generation.
	uint32_t patch_count;
	uint64_t patches[MAX_PATCHES];

	uint32_t breakpoint_count;
	uint64_t breakpoints[MAX_BREAKPOINTS]; // sorted
};
