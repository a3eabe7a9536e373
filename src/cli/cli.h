// What all commands share: exit statuses, messages and the parsing of option values.
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "base/text.h"
#include "base/warning_sink.h"

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_NOT_EXECUTABLE = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_SIGNAL_BASE = 128,
};

int command_annotate(int argc, char **argv);
int command_debug(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_dump(int argc, char **argv);
int command_events(int argc, char **argv);
int command_export(int argc, char **argv);
int command_import(int argc, char **argv);
int command_info(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_merge(int argc, char **argv);
int command_pack(int argc, char **argv);
int command_record(int argc, char **argv);
int command_report(int argc, char **argv);
int command_script(int argc, char **argv);
int command_top(int argc, char **argv);
int command_vm(int argc, char **argv);

/** Writes a line of diagnostics to stderr. Whatever it quotes is made safe for a terminal. */
PRINTF(1) void say(const char *format, ...);

/** Gives each line to say(). */
extern const struct warning_sink stderr_warnings;

/** Says what @error holds, and returns EXIT_FAILED. */
int say_failure(const struct ptsight_error *error);

/** Flushes @out, and fails if anything could not be written to it. */
int finish_output(FILE *out, struct ptsight_error *error);

/** A command's options. */
struct syntax {
	const char *help;
	const char *letters; // for getopt
	const struct option *options;

	/** Takes one option. Returns 0, or an error about its value. */
	int (*take)(void *context, int option, const char *value, struct ptsight_error *error);
};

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

/** Says what is wrong with the use of @command, and returns EXIT_USAGE. */
PRINTF(2) int say_usage(const char *command, const char *format, ...);

/** Reads a whole number from @least to @most. */
int parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *value,
		struct ptsight_error *error);

/** Reads a number of bytes, with an optional K, M, G or T for powers of 1024. */
int parse_size(const char *text, uint64_t least, uint64_t most, uint64_t *value,
	       struct ptsight_error *error);

int parse_decimal(const char *text, double least, double most, double *value,
		  struct ptsight_error *error);

/** Reads a time of at least @least seconds. */
int parse_seconds(const char *text, double least, uint64_t *time_ns, struct ptsight_error *error);
