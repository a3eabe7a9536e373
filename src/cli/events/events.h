// What the files of the events command share.
#pragma once

#include "cli/event_input.h"
#include "cli/script/output.h"

enum events_view {
	VIEW_LINES,
	VIEW_COUNTS,
	VIEW_LIST,
	VIEW_SPANS,
};

struct events_command {
	struct event_input input;
	enum events_view view;
	bool has_matched; // some event has passed the filter
};

// values.c

/** Puts @size bytes of @text, escaped for a terminal, or with @json as a JSON string. */
void put_escaped(struct output *output, const char *text, size_t size, bool json);

void put_hex(struct output *output, uint64_t number, bool json);

/** Puts the fields of a decoded event: each after a space, or as one JSON value. */
void put_fields(struct output *output, const struct merged_event *event, bool json);

// lines.c
int print_event_lines(struct events_command *command, struct ptsight_error *error);

// tables.c

/** Prints the keys that the object of every table starts with. */
void print_events_json_start(const struct event_input *input);

int print_event_counts(struct events_command *command, struct ptsight_error *error);
int print_event_list(struct events_command *command, struct ptsight_error *error);
