// A command's one table, from which come its parser, its help, its man page and its completions.
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

/**
 * An option, a piece of prose or a shared group of rows, in the order of the help. A table ends
 * with a row of zeros.
 */
struct option_row {
	const char *term; // as the help shows it: "-o, --output FILE", "--json" or "--spans[=A,B]"
	int code;	  // that the syntax's take() gets
	// Of an option, its lines without their indentation; NULL to share the next row's.
	// Without a term, prose as it is printed.
	const char *text;
	const struct option_row *group;
	bool may_lack_value; // although the term shows one
	bool is_hidden;	     // the term is a bare letter, "-f", which the help leaves out
};

struct syntax {
	const struct option_row *rows;

	/** Takes one option. Returns 0, or an error about its value. */
	int (*take)(void *context, int option, const char *value, struct ptsight_error *error);
};

#define MAX_SYNTAX_ROWS 96
#define MAX_OPTION_NAME_BYTES 32

/** A row, with what its term says. */
struct syntax_entry {
	const struct option_row *row;
	char name[MAX_OPTION_NAME_BYTES]; // empty for prose
	char letter;			  // or 0
	int has_arg;			  // as for getopt
	const char *value;		  // the rest of the term, such as " FILE"; or ""
};

struct syntax_entries {
	struct syntax_entry items[MAX_SYNTAX_ROWS];
	size_t count;
};

/** Lists the rows of @syntax, with those of its groups in their place. */
void syntax_list(const struct syntax *syntax, struct syntax_entries *entries);

void syntax_print_help(FILE *out, const struct syntax_entries *entries);

/**
 * Parses options up to the first word that is none, where it leaves `optind`. Returns -1 to go on,
 * or else the status to exit with, after printing the help or the mistake.
 */
int parse_options(const struct syntax *syntax, void *context, int argc, char **argv);

struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *job;
};

/** It may call the syntax's `take` with @context, which the command then drops. */
typedef void syntax_reader(void *listener, const struct syntax *syntax, void *context);

/** Runs @command as for --help, but hands its syntax to @reader and prints nothing. */
void command_describe(const struct command *command, syntax_reader *reader, void *listener);
