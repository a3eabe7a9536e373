// The options that say what to record and how, for record and top.
#pragma once

#include "cli/run.h"
#include "cli/syntax.h"

extern const struct option_row run_rows[], backend_rows[]; // of a struct run

#define MAX_PID (1 << 22)
#define MAX_SIZE_HELP "Stop writing at this size; the program runs on (8G)"

/** Tells whether the options, or the words @argv after them, name anything to record. */
bool run_set_program(struct run *run, char *const *argv);

/** Fails if the options contradict each other. */
int run_settle_options(struct run *run, struct ptsight_error *error);
