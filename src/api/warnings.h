// What the commands would say on stderr, kept as text for the caller.
#pragma once

#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define WARNINGS_BYTES 4096

/**
 * The function of a warning sink whose context is such a text. Only whole lines are kept, escaped.
 */
static inline void keep_warning(void *text, const char *line)
{
	static const char more[] = "further warnings are left out\n";
	char escaped[WARNINGS_BYTES / 2];
	size_t used = strlen(text), size = text_escape(escaped, sizeof(escaped), line);
	char *end = (char *)text + used;
	if (used >= strlen(more) && strcmp(end - strlen(more), more) == 0)
		return;
	if (used + size + 1 + sizeof(more) <= WARNINGS_BYTES)
		snprintf(end, WARNINGS_BYTES - used, "%s\n", escaped);
	else
		memcpy(end, more, sizeof(more));
}
