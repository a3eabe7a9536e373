// The instructions of one function, in the order of their addresses, with their figures.
#pragma once

#include "result/summary.h"

struct annotated {
	uint64_t vaddr; // as the module numbers it
	const uint8_t *bytes;
	struct x86_insn insn;
	enum x86_mode mode;
	uint64_t count, taken;
	struct times time;	     // without `kernel_ns`
	struct times line_time;	     // of all the function's instructions of its source line
	struct branch_counts branch; // zeros unless the summary has its branches
};

static inline struct cost annotated_cost(const struct annotated *annotated)
{
	return (struct cost){ annotated->count, .time = annotated->time };
}

struct annotation {
	VECTOR(struct annotated) all;
};

/** Replaces @annotation with that of @function; false without memory. */
bool annotation_make(struct annotation *annotation, const struct summary *summary,
		     uint32_t function);

/** Sets each `line_time`; false without memory. */
bool annotation_add_up_lines(struct annotation *annotation, struct modules *modules,
			     uint32_t function);

/** Writes the instruction as text, with the name of what it refers to, and returns @text. */
const char *describe_instruction(struct modules *modules, uint32_t function,
				 const struct annotated *annotated, char *text, size_t size);
