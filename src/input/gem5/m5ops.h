// The m5ops of a PseudoInst log. They wait in a temporary file until the log has ended, since gem5
// logs a payload before it writes it, and may still be running.
#pragma once

#include <stdio.h>

#include "base/vector.h"
#include "input/gem5/log.h"

#define GEM5_TRACEPOINT_FLAGS "--debug-flags=PseudoInst"
#define M5OP_OPCODE "\x0f\x04" // then the function, in two bytes
#define M5OP_ARGUMENTS 6
#define NO_CORE UINT16_MAX

enum m5op_function {
	M5OP_EXIT = 0x21,
	M5OP_SUM = 0x23,
	M5OP_WRITE_FILE = 0x4f,
	M5OP_SWITCH_CPU = 0x52,
};

enum {
	SUM_ID,
	SUM_WORDS,
	SUM_THREAD = 5
};
enum {
	WRITE_BUFFER,
	WRITE_SIZE,
	WRITE_OFFSET,
	WRITE_NAME,
	WRITE_ARGUMENTS
};

struct m5op {
	uint64_t tick, line_number;
	uint64_t arguments[M5OP_ARGUMENTS];
	uint32_t pid, tid; // of its core's thread in syscall emulation, or 0
	uint16_t function;
	uint16_t cpu;	// the kernel's, where the m5op itself shows that; or NO_CORE
	uint16_t core;	// the number of the one whose Exec line came next, or NO_CORE
	bool has_rival; // another awaited its Exec line too, so the two may have each other's core
};

/** All zeros is none. */
struct m5ops {
	VECTOR(struct m5op) waiting; // for their Exec lines, the oldest first
	FILE *file;
	uint64_t count; // of sums and writes
	uint64_t tick;	// of the latest
};

/** Returns false unless @line tells of an m5op, which one line does for each. */
bool m5op_parse(const struct gem5_line *line, struct m5op *m5op);

/** Adds @m5op, which waits for its Exec line if @has_exec_lines. */
int m5ops_add(struct m5ops *m5ops, struct m5op m5op, bool has_exec_lines,
	      struct ptsight_error *error);

/** Gives the oldest that waits, and may be @cpu's, to @core. Returns it, or NULL. */
struct m5op *m5ops_claim(struct m5ops *m5ops, uint16_t core, uint16_t cpu);

/** Ends the adding. m5ops_read() then gives 1 for each sum and write in turn, and 0 at the end. */
int m5ops_rewind(struct m5ops *m5ops, struct ptsight_error *error);
int m5ops_read(struct m5ops *m5ops, struct m5op *m5op, struct ptsight_error *error);

void m5ops_fini(struct m5ops *m5ops);
