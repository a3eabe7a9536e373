// Telling the program's own functions from those of the system's libraries, to say where it waits.
#pragma once

#include "profile/sampled_stack.h"
#include "result/waits.h"

/** @verdicts remembers which functions are whose. @sampled must have a frame. */
struct own_call find_own_call(const struct sampled_stack *sampled, const struct modules *modules,
			      struct map *verdicts);
