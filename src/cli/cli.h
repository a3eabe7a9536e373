// What all commands share: exit statuses, messages and the parsing of option values.
#pragma once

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

// Codes of errors that are the command's own, and above any errno.
enum {
	EMISUSE = 4096, // the command line is wrong
	EHELPED,	// it asks for the help, which has been printed
};

#define misuse(error, ...) fail(error, EMISUSE, __VA_ARGS__)

/** Yields the result of @call, whose failure is the command line's fault. */
#define AS_MISUSE(call, error) ((call) < 0 ? (error)->code = -EMISUSE : 0)

/** Writes a line of diagnostics to stderr. Whatever it quotes is made safe for a terminal. */
PRINTF(1) void say(const char *format, ...);

/** Gives each line to say(). */
extern const struct warning_sink stderr_warnings;

/** Says what @error holds, and returns EXIT_FAILED. */
int say_failure(const struct ptsight_error *error);

/** Flushes @out, and fails if anything could not be written to it. */
int finish_output(FILE *out, struct ptsight_error *error);

/** Reads a whole number from @least to @most. */
int parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *value,
		struct ptsight_error *error);

#define MAX_DURATION 1e18

/** Reads a time such as 10us. Returns false if @text is no number and a unit from ns to s. */
bool parse_time_with_unit(const char *text, uint64_t *ns);

/** Reads a number of bytes, with an optional K, M, G or T for powers of 1024. */
int parse_size(const char *text, uint64_t least, uint64_t most, uint64_t *value,
	       struct ptsight_error *error);

int parse_decimal(const char *text, double least, double most, double *value,
		  struct ptsight_error *error);

/** Reads a time of at least @least seconds. */
int parse_seconds(const char *text, double least, uint64_t *time_ns, struct ptsight_error *error);

/** An option_taker for the name of a trace that is to be written. */
int take_trace_path(void *path, const char *value, struct ptsight_error *error);
