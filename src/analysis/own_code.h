// Telling the program's own functions from those of the system's libraries, to say where it waits.
#pragma once

#include "analysis/sampled_stack.h"

/** The innermost function of the program's own on a stack. */
struct own_call {
	uint32_t function; // failing that, of a library that is not the language's; or of all
	uint32_t callee;   // the library's function that it has called, or FUNCTION_NONE
};

/** @verdicts remembers which functions are whose. @sampled must have a frame. */
struct own_call find_own_call(const struct sampled_stack *sampled, const struct modules *modules,
			      struct map *verdicts);
