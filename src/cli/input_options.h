// The options that say what to read, the same for every command that does.
#pragma once

#include "cli/cli.h"
#include "input/input_options.h"

enum input_option {
	OPTION_ELF = 0x180,
	OPTION_IMAGE,
	OPTION_SIDEBAND,
	OPTION_CPU,
	OPTION_SYMFS,
	OPTION_VMLINUX,
	OPTION_KCORE,
	OPTION_RECORDED_FILTER,
	OPTION_FORCE,
	OPTION_RANGE_SIZE,
	OPTION_DECODER,
};

extern const struct option_row input_rows[];

extern const struct option_row finding_rows[];

static inline bool is_input_option(int option)
{
	return option == 'i' || option == 'j' || (option >= OPTION_ELF && option <= OPTION_DECODER);
}

/** Takes one of `input_rows`. */
int input_take_option(struct input_options *input, int option, const char *value,
		      struct ptsight_error *error);
