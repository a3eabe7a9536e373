// The file that a command writes.
#pragma once

#include "base/temp_file.h"
#include "cli/input_options.h"

struct session;

/** Gives @handler the signals that ask the command to end, unless they are ignored. */
void output_catch_endings(void (*handler)(int));

/** Has a signal that ends the command remove @temp first. A program must not inherit this. */
void output_guard(const struct temp_file *temp);

/** As temp_file_open() and output_guard(), unless @name is a file that @input names. */
int output_open(struct temp_file *temp, const char *name, const struct output_kind *kind,
		const struct input_options *input, struct ptsight_error *error);

/** Fails if @temp would take the place of any file that @session has read, or of a source file. */
int output_spare_session(const struct temp_file *temp, const struct session *session,
			 struct ptsight_error *error);

/** As temp_file_publish(), and then temp_file_warn_kept() on stderr. */
int output_publish(struct temp_file *temp, struct ptsight_error *error);
