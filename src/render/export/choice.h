// Which modules an export covers, if it cannot cover all.
#pragma once

#include "render/export/export.h"

/** Tells whether it has come with the system, by its path. */
bool module_is_the_system_s(const struct module *module);

struct choice {
	VECTOR(struct module *) modules;
};

/**
 * Chooses the modules that the job names, or else those that are not the system's. Each has its
 * file, and with @needs_lines its line tables. It fails rather than choose none.
 */
int choice_make(struct choice *choice, const struct export_job *job, bool needs_lines,
		struct ptsight_error *error);

/** Writes the names of the modules, as far as they fit, and returns @text. */
const char *choice_names(const struct choice *choice, char *text, size_t size);
