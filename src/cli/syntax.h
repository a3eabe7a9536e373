// A command's one table, from which come its parser, its help, its man page and its completions.
#pragma once

#include <getopt.h>

#include "base/vector.h"
#include "cli/cli.h"

enum binding_kind {
	BIND_NOTHING,
	BIND_GROUP,
	BIND_FLAG,
	BIND_ONE_OF,
	BIND_TEXT,
	BIND_TEXTS,
	BIND_COUNT,
	BIND_SIZE,
	BIND_SECONDS,
	BIND_DECIMAL,
	BIND_CALL,
	BIND_WORD,
};

/** Reads @value, which is NULL if the option has none, into @field. */
typedef int option_taker(void *field, const char *value, struct ptsight_error *error);

/** Where in the struct of its table an option's value goes, and how it is read. */
struct binding {
	enum binding_kind kind;
	size_t offset, size;
	uint64_t least, most;
	option_taker *take;
	const struct option_row *rows;
	const char *conflict;
};

// clang-format off
// Each of these binds a member of OPTIONS, a type that is defined before the table.
#define MEMBER(name) (((OPTIONS *)NULL)->name)
#define BINDING(kind, name, ...) { kind, offsetof(OPTIONS, name), sizeof(MEMBER(name)), __VA_ARGS__ }
#define IF_TYPE(type, value, kind) _Generic(value, type : (kind))

#define GROUP(name, table) .binding = BINDING(BIND_GROUP, name, .rows = (table))
#define FLAG(name) BINDING(IF_TYPE(bool, MEMBER(name), BIND_FLAG), name)
#define TEXT(name) BINDING(IF_TYPE(const char *, MEMBER(name), BIND_TEXT), name)
#define TEXTS(name) BINDING(IF_TYPE(const char **, MEMBER(name).items, BIND_TEXTS), name)
#define COUNT(name, least, most) BINDING(BIND_COUNT, name, least, most)
#define SIZE(name, least, most) BINDING(BIND_SIZE, name, least, most)
#define SECONDS(name, least_ns) BINDING(BIND_SECONDS, name, least_ns)
#define DECIMAL(name, most) BINDING(IF_TYPE(double, MEMBER(name), BIND_DECIMAL), name, 0, most)
#define CALL(name, taker) BINDING(BIND_CALL, name, .take = (taker))


/** Sets an enum to @value, or fails with @message if another option has moved it from 0. */
#define ONE_OF(name, value, message) BINDING(BIND_ONE_OF, name, value, .conflict = (message))

/** As CALL(). The shells offer those words of the help that @taker accepts for a field of zeros. */
#define WORD(name, taker) BINDING(BIND_WORD, name, .take = (taker))

// These three bind the whole struct.
#define CALL_WITH_ALL(taker) { BIND_CALL, 0, sizeof(OPTIONS), .take = (taker) }
#define WORD_WITH_ALL(taker) { BIND_WORD, 0, sizeof(OPTIONS), .take = (taker) }
#define ROWS(table) .binding = { BIND_GROUP, .rows = (table) }
// clang-format on

/**
 * An option, a piece of prose or a shared group of rows, in the order of the help. A table ends
 * with a row of zeros.
 */
struct option_row {
	const char *term; // as the help shows it: "-o, --output FILE", "--json" or "--spans[=A,B]"
	struct binding binding;
	// Of an option, its lines without their indentation; NULL to share the next row's.
	// Without a term, prose as it is printed.
	const char *text;
	bool may_lack_value; // although the term shows one
	bool is_hidden;	     // the help leaves it out; it wins over a later row of its name
};

#define MAX_SYNTAX_ROWS 96
#define MAX_OPTION_NAME_BYTES 32

/** A row, with what its term says. */
struct syntax_entry {
	const struct option_row *row;
	size_t offset;			  // of its field, in the struct of the command's own table
	char name[MAX_OPTION_NAME_BYTES]; // empty for prose
	char letter;			  // or 0
	int has_arg;			  // as for getopt
	const char *value;		  // the rest of the term, such as " FILE"; or ""
	bool is_given;
};

struct command_line {
	const struct command *command;
	char **words; // that have not been parsed; NULL ends them
	struct syntax_entry entries[MAX_SYNTAX_ROWS];
	size_t count;
};

#define entry_each(entry, line) \
	for (__auto_type entry = (line)->entries; entry < (line)->entries + (line)->count; entry++)

struct command {
	const char *name, *job;
	const struct option_row *rows;
	/** Returns the status to exit with, or an error for main() to tell. */
	int (*run)(struct command_line *line, struct ptsight_error *error);
	const char *instead_of_operands; // what to say to a word that is no option; NULL to take it
};

/** Lists the rows of @command, with those of its groups in their place. */
void command_line_init(struct command_line *line, const struct command *command, char **words);

void print_command_help(FILE *out, const struct command_line *line);

/**
 * Parses options into @options, up to the first word that is none. It fails with EMISUSE, or after
 * printing the help with EHELPED.
 */
int parse_options(struct command_line *line, void *options, struct ptsight_error *error);

/** Likewise, to the end. The words that are no options are added to @operands. */
int parse_operands(struct command_line *line, void *options, struct names *operands,
		   struct ptsight_error *error);

/** Counts the options that have been given, of those whose @names are between spaces, or of all. */
size_t count_given(const struct command_line *line, const char *names);
