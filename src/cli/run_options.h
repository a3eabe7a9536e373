// The options that say what to record and how, for record and top.
#pragma once

#include "cli/run.h"

enum run_option {
	OPTION_BACKEND = 0x100,
	OPTION_MAX_SIZE,
	OPTION_CODE_CACHE,
	OPTION_LINGER,
	OPTION_NO_HINTS,
	OPTION_TIMING,
	OPTION_DURATION,
	OPTION_START,
	OPTION_STOP,
	OPTION_KERNEL,
	OPTION_NO_USER,
	OPTION_NO_CYCLES,
	OPTION_FILTER,
	OPTION_PT_TERMS,
	OPTION_BUFFER,
	OPTION_PERIOD,
};

extern const struct option_row run_rows[];

extern const struct option_row backend_rows[];

static inline bool is_run_option(int option)
{
	return option == 'a' || option == 'p' ||
	       (option >= OPTION_BACKEND && option <= OPTION_PERIOD);
}

/** Takes one of `run_rows`. */
int run_take_option(struct run *run, int option, const char *value, struct ptsight_error *error);

/** Tells whether the options, or the words @argv after them, name anything to record. */
bool run_set_program(struct run *run, char *const *argv);

/** Fails if the options contradict each other. */
int run_check_options(const struct run *run, struct ptsight_error *error);
