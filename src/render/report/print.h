// The forms in which a summary is printed.
#pragma once

#include "base/text.h"
#include "render/display.h"
#include "result/completeness_json.h"

#define TIME_COLUMNS 7 // that time_text() fills

// functions.c

/** Writes the instructions per cycle of the function's own code, or "-". */
const char *ipc_text(char buffer[COUNT_TEXT_BYTES], const struct row *row);

/** Likewise, its instructions per nanosecond of CPU time. */
const char *rate_text(char buffer[COUNT_TEXT_BYTES], const struct row *row);

/** Writes a time, or "-" for 0. */
const char *some_time_text(char buffer[COUNT_TEXT_BYTES], uint64_t ns);

/** Writes @weight as a time or as a count, whichever the weights are. */
const char *weight_text(char buffer[COUNT_TEXT_BYTES], const struct summary *summary,
			uint64_t weight);

/** Writes @weight as a percentage of the whole, with no more digits than it deserves. */
const char *share_text(char buffer[COUNT_TEXT_BYTES], const struct summary *summary,
		       uint64_t weight);

#define SOME_TIME_TEXT(ns) some_time_text((char[COUNT_TEXT_BYTES]){ 0 }, ns)
#define WEIGHT_TEXT(summary, weight) weight_text((char[COUNT_TEXT_BYTES]){ 0 }, summary, weight)
#define SHARE_TEXT(summary, weight) share_text((char[COUNT_TEXT_BYTES]){ 0 }, summary, weight)

/** Says why the trace has no cycles, and how to get them. */
const char *why_no_cycles(const struct summary *summary);

/** Returns the width of a column of counts up to @largest, under @title. */
int count_columns(uint64_t largest, const char *title);

/**
 * Prints the table of functions, or with --symbol the callers and callees of those, and the waits
 * that matter.
 */
void print_profile(FILE *out, const struct display *display, const struct summary *summary);

/** Says how many of @count things called @what the limit has left out, if any. */
void print_rest(FILE *out, const struct display *display, size_t count, const char *what);

void print_watches(FILE *out, const struct display *display, const struct summary *summary);

// heading.c

/** The function of a warning sink whose context is a FILE: prints the line as a sentence. */
void print_sentence(void *out, const char *line);

/** Writes what overhead is a share of, and how sure that is or why it is not time. */
const char *describe_weight(const struct summary *summary, char *buffer, size_t size);

/** Likewise, the CPU time, the waiting and the recorder's cost; "" if none is known. */
const char *describe_time(const struct summary *summary, char *buffer, size_t size);

/** Prints the command and the totals. */
void print_heading(FILE *out, const struct summary *summary);

// waits.c

#define WAIT_LINE_BYTES 2048

/** Says for how long no thread ran, if that was most of the time; otherwise returns NULL. */
const char *describe_stall(const struct summary *summary, char *buffer, size_t size);

/** Tells whether the waits are worth showing unasked. */
bool waits_matter(const struct summary *summary);

bool wait_passes_filters(const struct display *display, const struct summary *summary,
			 const struct wait_row *row);

/** Tells whether @row passes the filters, and is not dwarfed by the longest. */
bool wait_is_shown(const struct display *display, const struct summary *summary,
		   const struct wait_row *row);

/** Writes the line of @row, or the titles for NULL. It may hold any bytes. */
const char *describe_wait(const struct display *display, const struct summary *summary,
			  const struct wait_row *row, char line[WAIT_LINE_BYTES]);

void print_waits(FILE *out, const struct display *display, const struct summary *summary);

// threads.c

/** A line of the table of threads: everything, a process with several threads, or a thread. */
struct thread_line {
	const struct task_name *thread; // NULL for everything
	bool is_process;
	uint64_t instructions, calls, weight;
	struct times time;
};

struct thread_lines {
	VECTOR(struct thread_line) all; // everything, then each process before its threads
	bool is_sampled, knows_calls, has_cpu_time, has_waits;
	int decimals; // of a share
};

/** Replaces @lines with those of @summary; false without memory. */
bool list_thread_lines(struct thread_lines *lines, const struct summary *summary);

/** Writes the figures of @line, or the heading for NULL, up to where the name goes. */
const char *describe_thread_line(const struct thread_lines *lines, const struct thread_line *line,
				 char *buffer, size_t size);

// json.c

/** Puts the keys of the times of a function or a context. */
void put_own_and_total_times(struct json_writer *json, const struct summary *summary,
			     struct times self, struct times total);

/** Puts the report's object and leaves it open, so that more keys may follow. */
void print_json_report(struct json_writer *json, const struct display *display,
		       const struct summary *summary);

// The sections of analyses, each in the file of its name; see struct analysis.

typedef int section_printer(const struct section *section, struct ptsight_error *error);
section_printer print_threads, print_tree, print_folded, print_inline, print_branches,
	print_history, print_timing, print_slowest;

// branches.c

/** Writes FUNCTION+0xOFFSET, or the address if it is in no module, and returns @buffer. */
const char *describe_point(const struct modules *modules, const struct code_point *point,
			   char *buffer, size_t size);

/** Writes FILE:LINE, with the file's last name only. Returns false if that is not known. */
bool describe_source_line(struct modules *modules, const struct code_point *point, char *buffer,
			  size_t size);

/** Says where the predictions come from, or how to get some: as text, or as a key in JSON. */
void print_prediction_source(FILE *out, const struct display *display,
			     const struct summary *summary);

/** Puts the counters as JSON keys, each after @prefix. */
void put_branch_counts(struct json_writer *json, const struct summary *summary, const char *prefix,
		       const struct branch_counts *counts);

// timing.c

/** Puts @times as JSON keys; NULL stands for no timed calls. */
void put_call_times(struct json_writer *json, const struct call_times *times);

/** Makes @ranking that of --timing, or fails if --by has chosen another. */
int rank_by_call_times(struct ranking *ranking, struct ptsight_error *error);

// annotations.c

/** Prints the functions that pass the filters, as text or JSON. Returns false without memory. */
bool print_annotations(FILE *out, const struct display *display, const struct summary *summary);
