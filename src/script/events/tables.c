// How often each event came, by name or by definition.
#include "render/report/print.h"
#include "result/completeness_json.h"
#include "script/events/events.h"

struct count_row {
	const struct definition *definition;
	uint64_t count;
};

struct event_counts {
	VECTOR(struct count_row) rows;
	uint64_t events, unknown, damaged, lost; // the first includes the next two
	uint64_t first_ns, last_ns;
};

/** Makes a row for each definition that is chosen. */
static int count_events(struct events_command *command, struct event_counts *counts,
			struct ptsight_error *error)
{
	struct event_input *input = &command->input;
	const struct catalogue *catalogue = &input->merge.catalogue;
	TRY_MEMORY(counts->rows.items =
			   calloc(catalogue->definitions.count + 1, sizeof(struct count_row)),
		   error);
	vector_each(definition, &catalogue->definitions)
		counts->rows.items[counts->rows.count++].definition = *definition;
	struct merged_event event;
	for (int more; (more = event_filter_next(&input->filter, &input->merge, &event, error));) {
		TRY(more);
		if (event.state == EVENT_LOST) {
			counts->lost += event.loss.count;
			continue;
		}
		if (!counts->events++)
			counts->first_ns = event.time.ns;
		counts->last_ns = MAX(counts->last_ns, event.time.ns);
		counts->damaged += event.state == EVENT_DAMAGED;
		if (event.definition)
			counts->rows.items[event.definition->index].count++;
		else
			counts->unknown++;
	}
	size_t kept = 0;
	vector_each(row, &counts->rows)
		if (event_filter_has_name(&input->filter, row->definition))
			counts->rows.items[kept++] = *row;
	counts->rows.count = kept;
	command->has_matched = counts->events;
	return 0;
}

static int compare_names(const void *one, const void *other)
{
	const struct definition *a = ((const struct count_row *)one)->definition,
				*b = ((const struct count_row *)other)->definition;
	return strcmp(a->name, b->name) ?: COMPARE(a->kind, b->kind) ?: strverscmp(a->text, b->text);
}

static int compare_counts(const void *one, const void *other)
{
	const struct count_row *a = one, *b = other;
	return a->count != b->count ? COMPARE(b->count, a->count) : compare_names(a, b);
}

/** Leaves one row for each name and kind that came, the most frequent first. */
static void join_rows(struct event_counts *counts)
{
	size_t kept = 0;
	vector_sort(&counts->rows, compare_names);
	vector_each(row, &counts->rows) {
		struct count_row *last = kept ? &counts->rows.items[kept - 1] : NULL;
		if (last && last->definition->name_index == row->definition->name_index &&
		    last->definition->kind == row->definition->kind)
			last->count += row->count;
		else if (row->count)
			counts->rows.items[kept++] = *row;
	}
	counts->rows.count = kept;
	vector_sort(&counts->rows, compare_counts);
}

void print_events_json_start(struct json_writer *json, const struct event_input *input)
{
	json_begin_object(json, NULL);
	json_put_count(json, "format", true, JSON_FORMAT);
	json_put_text(json, "backend", input->source.reader.backend);
	json_put_text(json, "time_source", event_time_source(input));
	struct completeness completeness =
		event_filter_completeness(&input->filter, &input->merge.catalogue);
	completeness_put_json(json, &completeness);
}

/** Puts a row's object, and leaves it open. */
static void print_json_row(struct json_writer *json, const struct count_row *row)
{
	json_begin_object(json, NULL);
	json_put_text(json, "name", row->definition->name);
	json_put_text(json, "kind", event_kind_name(row->definition->kind));
	json_put_count(json, "count", true, row->count);
}

static void print_json_counts(FILE *out, const struct event_input *input,
			      const struct event_counts *counts)
{
	struct json_writer *json = &(struct json_writer){ out };
	print_events_json_start(json, input);
	json_put_count(json, "events", true, counts->events);
	json_put_count(json, "lost", true, counts->lost);
	json_put_count(json, "unknown", true, counts->unknown);
	json_put_count(json, "damaged", true, counts->damaged);
	json_put_count(json, "first_time", counts->events, counts->first_ns);
	json_put_count(json, "last_time", counts->events, counts->last_ns);
	json_begin_list(json, "counts");
	vector_each(row, &counts->rows) {
		print_json_row(json, row);
		json_end_object(json);
	}
	json_end_list(json);
	json_end_document(json);
}

static int kind_columns(const struct event_counts *counts)
{
	size_t columns = strlen("point");
	vector_each(row, &counts->rows)
		columns = MAX(columns, strlen(event_kind_name(row->definition->kind)));
	return (int)columns;
}

static void print_text_counts(FILE *out, const struct event_input *input,
			      const struct event_counts *counts)
{
	int columns = count_columns(MAX(counts->events, counts->lost), "Count");
	int kinds = kind_columns(counts);
	fprintf(out, "%s event%s", COUNT_TEXT(counts->events), plural(counts->events));
	if (counts->events > 1)
		fprintf(out, " in %s (%s)", TIME_TEXT(counts->last_ns - counts->first_ns),
			event_time_source(input));
	fprintf(out, "\n\n%*s  %-*s  Event\n", columns, "Count", kinds, "Kind");
	for (size_t i = 0; i < shown_rows(input, counts->rows.count); i++) {
		const struct count_row *row = &counts->rows.items[i];
		print_line(out, "%*s  %-*s  %s", columns, COUNT_TEXT(row->count), kinds,
			   event_kind_name(row->definition->kind), row->definition->name);
	}
	if (counts->unknown)
		fprintf(out, "%*s  %*s  [unknown]\n", columns, COUNT_TEXT(counts->unknown), kinds,
			"");
	if (counts->lost)
		fprintf(out, "%*s  %*s  [lost]\n", columns, COUNT_TEXT(counts->lost), kinds, "");
	print_rest(out, &input->session.display, counts->rows.count, "event");
}

int print_event_counts(FILE *out, struct events_command *command, struct ptsight_error *error)
{
	AUTO(vector) struct event_counts counts = { 0 };
	TRY(count_events(command, &counts, error));
	join_rows(&counts);
	(command->input.session.display.json ? print_json_counts
					     : print_text_counts)(out, &command->input, &counts);
	return 0;
}

static void print_json_list(FILE *out, const struct event_input *input,
			    const struct event_counts *counts)
{
	struct json_writer *json = &(struct json_writer){ out };
	print_events_json_start(json, input);
	json_begin_list(json, "definitions");
	vector_each(row, &counts->rows) {
		const struct definition *definition = row->definition;
		print_json_row(json, row);
		json_put_format(json, "id", true, "\"0x%08x\"", definition->id);
		json_put_text(json, "place", *definition->place ? definition->place : NULL);
		json_begin_list(json, "fields");
		for (uint32_t i = 0; i < definition->field_count; i++) {
			const struct event_field *field = &definition->fields[i];
			json_begin_object(json, NULL);
			json_put_text(json, "name", field->name);
			json_put_format(json, "type", true, "\"%.*s\"",
					(int)strcspn(field->type, "@"), field->type);
			json_end_object(json);
		}
		json_end_list(json);
		json_end_object(json);
	}
	json_end_list(json);
	json_end_document(json);
}

static void print_text_list(FILE *out, const struct event_input *input,
			    const struct event_counts *counts)
{
	int columns = count_columns(counts->events, "Count"), kinds = kind_columns(counts);
	fprintf(out, "%*s  %-*s  Event, fields and place\n", columns, "Count", kinds, "Kind");
	for (size_t at = 0; at < shown_rows(input, counts->rows.count); at++) {
		const struct count_row *row = &counts->rows.items[at];
		const struct definition *definition = row->definition;
		fprintf(out, "%*s  %-*s  ", columns, COUNT_TEXT(row->count), kinds,
			event_kind_name(definition->kind));
		text_print(out, definition->name);
		putc('(', out);
		for (uint32_t i = 0; i < definition->field_count; i++) {
			const struct event_field *field = &definition->fields[i];
			fputs(i ? ", " : "", out);
			text_print(out, field->name);
			fprintf(out, ":%.*s", (int)strcspn(field->type, "@"), field->type);
		}
		print_line(out, "%s%s", *definition->place ? ")  " : ")", definition->place);
	}
	print_rest(out, &input->session.display, counts->rows.count, "definition");
}

int print_event_list(FILE *out, struct events_command *command, struct ptsight_error *error)
{
	AUTO(vector) struct event_counts counts = { 0 };
	TRY(count_events(command, &counts, error));
	vector_sort(&counts.rows, compare_names);
	(command->input.session.display.json ? print_json_list
					     : print_text_list)(out, &command->input, &counts);
	command->has_matched = true;
	return 0;
}
