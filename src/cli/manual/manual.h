// Man pages and completions, which the build makes of the commands' own help and options.
#pragma once

#include "cli/cli.h"

/** Fills in the files of the folder @templates, and puts them and the commands' pages in @folder.
 */
int manual_write(const struct command *commands, size_t count, const char *templates,
		 const char *folder, struct ptsight_error *error);
