// The file that a command writes.
#pragma once

#include "base/draft.h"
#include "cli/input_options.h"

/** Gives @handler the signals that ask the command to end, unless they are ignored. */
void output_catch_endings(void (*handler)(int));

/** As draft_open(). A signal that ends the command removes the draft too. */
int output_open(struct draft *draft, const char *name, struct ptsight_error *error);

/** Fails if @name is a program or library that the trace needs. */
int output_check_untraced(const char *name, const struct modules *modules,
			  struct ptsight_error *error);

/** Fails if @name is a file with content that is not a @kind, such as "pack", by @is_of_kind. */
int output_check_replaceable(const char *name, const char *kind,
			     bool (*is_of_kind)(const char *path), struct ptsight_error *error);

/** Fails if @name is a file that @input reads. */
int output_check_distinct(const char *name, const struct input_options *input,
			  struct ptsight_error *error);
