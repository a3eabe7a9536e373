// A `processor-trace` command, parsed, and the functions that answer one in text.
#pragma once

#include "debug/tracer/state.h"

#define MAX_LINES 1000000ul // that a command may be asked for, for each thread
#define NOTHING_YET "  no instructions have been traced yet\n"

struct request {
	struct ptsight_tracer *tracer;
	FILE *out;

	const struct ptsight_thread *threads; // that it is about
	size_t thread_count;
	bool is_for_all;
	uint64_t ring_bytes, count;
	uint64_t offset; // or PTSIGHT_LOG_LATEST
	const char *path;
};

typedef int show_function(const struct request *request, struct lifeline *thread,
			  struct ptsight_error *error);

/** A command, with the letters of its options. "f" stands for a file in place of threads. */
struct command {
	const char *name;
	const char *letters;
	uint64_t default_count;
	int (*run)(const struct request *request, struct ptsight_error *error);
	show_function *show; // for each thread, in place of that
};

// parse.c

/** Reads the @arguments of @command, which it cuts up. @request has all threads at first. */
int request_parse(struct request *request, const struct command *command, char *arguments,
		  struct ptsight_error *error);

// print.c

void print_thread(const struct request *request, const struct ptsight_thread *thread);
void print_gap(FILE *out, const char *reason);

/** Prints MODULE`FUNCTION+OFFSET, and returns how many columns that took. */
size_t print_symbol(FILE *out, const char *module, const char *function, int64_t offset);

// These show one thread that is traced, under its heading.
show_function show_log, show_calls;

/** Shows one profile: of @thread, or for NULL of every ring. */
show_function show_profile;
