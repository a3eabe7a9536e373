// Reading a text file line by line, whatever its line ends, and with or without a byte-order mark.
#pragma once

#include <stddef.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/io.h"

struct text_file {
	char *text; // all of it, with a NUL after it
	char *next;
	size_t size;
	unsigned line_number;
};

/** Reads the file, which may have up to @most bytes. Always call text_file_fini(). */
int text_file_read(struct text_file *file, const char *path, size_t most,
		   struct ptsight_error *error);

/** Likewise for @part, which is called @name. */
int text_file_read_part(struct text_file *file, const struct file_part *part, const char *name,
			size_t most, struct ptsight_error *error);

/** Returns the next line that is not blank, without the blanks around it, or NULL at the end. */
char *text_file_line(struct text_file *file);

/** The same, but the blanks before it stay. */
char *text_file_indented_line(struct text_file *file);

void text_file_fini(struct text_file *file);

DEFINE_AUTO_FINI(text_file, text_file_fini)

/** Returns where the text in @bytes starts: after a byte-order mark, if there is one. */
const char *text_start(const char *bytes, size_t size);
