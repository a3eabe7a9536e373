// What a command says of itself, taken from its table.
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "cli/syntax.h"

enum part_kind {
	PART_USAGE,   // a line of it, without "usage:"
	PART_BREAK,   // a blank line
	PART_PROSE,   // a line that is not indented
	PART_HEADING, // such a line that names the indented ones after it; without its colon
	PART_ROW,     // a term and its text, with the lines joined
	PART_CHOICE,  // a row that is indented below another
	PART_LITERAL, // any other indented line
};

struct help_part {
	enum part_kind kind;
	const char *text;
	const char *term;  // of a row, such as "-o, --output"
	const char *value; // that follows the term, such as " FILE" or "[=raw]"; or ""
};

/** What a shell can offer for an option's value, or for an operand. */
enum value_kind {
	VALUE_ANY, // nothing
	VALUE_WORDS,
	VALUE_FILE,
	VALUE_FOLDER,
	VALUE_PID,
	VALUE_PROGRAM, // and then its arguments
};

struct value {
	enum value_kind kind;
	const char *words; // lower-case, with spaces between
};

struct outline_option {
	const char *name;
	char letter; // or 0
	int has_arg; // as for getopt
	const char *text, *value_name;
	struct value value;
};

struct outline {
	const struct command *command;
	VECTOR(struct help_part) parts;
	VECTOR(struct outline_option) options;
	struct value operand;

	struct arena strings;
	bool failed; // memory ran out
};

/** Asks @command for its syntax. Always call outline_fini(). */
int outline_init(struct outline *outline, const struct command *command,
		 struct ptsight_error *error);

void outline_fini(struct outline *outline);
