// The file that a command writes.
#pragma once

#include "base/temp_file.h"
#include "cli/input_options.h"

struct study;

/** Gives @handler the signals that ask the command to end, unless they are ignored. */
void output_catch_endings(void (*handler)(int));

/** Has a signal that ends the command remove @draft first. A program must not inherit this. */
void output_guard(const struct draft *draft);

/** As draft_open() and output_guard(), unless @name is a file that @input names. */
int output_open(struct draft *draft, const char *name, const struct output_kind *kind,
		const struct input_options *input, struct ptsight_error *error);

/** Fails if @draft would take the place of any file that @study has read, or of a source file. */
int output_spare_study(const struct draft *draft, const struct study *study,
		       struct ptsight_error *error);

/** As draft_publish(), and then draft_tell_kept() on stderr. */
int output_publish(struct draft *draft, struct ptsight_error *error);
