// What the files of the events command share.
#pragma once

#include "base/json_writer.h"
#include "script/flow/output.h"
#include "session/event_input.h"
#include "session/event_places.h"

enum events_view {
	VIEW_LINES,
	VIEW_STACKS,
	VIEW_COUNTS,
	VIEW_LIST,
	VIEW_SPANS,
};

struct event_stacks {
	struct event_places places;
	uint64_t unplaced;

	// The text of each frame, in a row.
	struct output labels;
	VECTOR(size_t) label_ends;
};

struct events_command {
	struct event_input input;
	enum events_view view;
	const char *span_pair; // BEGIN,END or NULL
	struct event_stacks stacks;
	bool has_matched; // some event has passed the filter
};

// values.c

/** Puts @size bytes of @text, escaped for a terminal, or with @json as a JSON string. */
void put_escaped(struct output *output, const char *text, size_t size, bool json);

void put_hex(struct output *output, uint64_t number, bool json);

void put_value(struct output *output, const struct event_field *declared,
	       const struct field_value *value, bool json);

/** Puts a decoded event as a call with its arguments, and a system call with its outcome too. */
void put_as_call(struct output *output, const struct merged_event *event);

/** Puts the fields of a decoded event: each after a space, or as one JSON value. */
void put_fields(struct output *output, const struct merged_event *event, bool json);

// lines.c

/** Puts all of the line but its end; in JSON, the object stays open. */
void put_event_line(struct output *output, const struct catalogue *catalogue,
		    const struct merged_event *event, bool json);

int print_event_lines(FILE *out, struct events_command *command, struct ptsight_error *error);

// stacks.c
int stacks_open(struct events_command *command, struct ptsight_error *error);

/** Adds the place and the stack of @event to its line. */
int stacks_put(struct events_command *command, struct output *output,
	       const struct merged_event *event, struct ptsight_error *error);

int stacks_warn(struct events_command *command, struct ptsight_error *error);
void stacks_fini(struct event_stacks *stacks);

// latencies.c
int print_event_spans(FILE *out, struct events_command *command, struct ptsight_error *error);

// tables.c

/** Returns how many of @count rows of plain text --limit leaves. */
static inline size_t shown_rows(const struct event_input *input, size_t count)
{
	return input->session.display.limit ? MIN(input->session.display.limit, count) : count;
}

/** Prints the keys that the object of every table starts with. */
void print_events_json_start(struct json_writer *json, const struct event_input *input);

int print_event_counts(FILE *out, struct events_command *command, struct ptsight_error *error);
int print_event_list(FILE *out, struct events_command *command, struct ptsight_error *error);
