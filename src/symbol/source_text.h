// The text of source files, read once each.
#pragma once

#include "symbol/source_file.h"

struct source_text {
	struct text_file file;
	VECTOR(char *) lines; // by number; NULL for one that is blank
	struct ptsight_error
		problem; // why it has no lines; or with lines, ESTALE if they may be wrong
	bool is_read;
};

/** All zeros is empty. */
struct source_texts {
	struct map by_path; // by a hash of it
};

/** Returns the file of @place, or NULL without memory. */
const struct source_text *source_texts_get(struct source_texts *texts,
					   const struct modules *modules,
					   const struct source_place *place);

/** Returns a line with its indentation, or NULL if it is blank or not there. */
static inline const char *source_text_line(const struct source_text *text, size_t number)
{
	return number < text->lines.count ? text->lines.items[number] : NULL;
}

void source_texts_fini(struct source_texts *texts);
