// The options that say what to read, the same for every command that does.
#pragma once

#include "cli/syntax.h"
#include "input/input_options.h"

// These are of a struct input_options. The first has the others, and the trace's name.
extern const struct option_row input_rows[], finding_rows[];

option_taker take_cpu; // for a struct cpu_model
