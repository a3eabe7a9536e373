// How often each event came, by name or by definition.
#include "render/events/events.h"
#include "render/report/print.h"
#include "result/completeness_json.h"

struct count_row {
	const struct definition *definition;
	uint64_t count;
};

struct event_counts {
	VECTOR(struct count_row) rows;
	uint64_t events, unknown, damaged, lost; // the first includes the next two
	uint64_t first_ns, last_ns;
};

static void auto_event_counts(struct event_counts *counts)
{
	vector_fini(&counts->rows);
}

/** Makes a row for each definition that is chosen. */
static int count_events(struct events_command *command, struct event_counts *counts,
			struct ptsight_error *error)
{
	struct event_input *input = &command->input;
	const struct catalogue *catalogue = &input->merge.catalogue;
	if (!(counts->rows.items =
		      calloc(catalogue->definitions.count + 1, sizeof(struct count_row))))
		return fail_no_memory(error);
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
	int order = strcmp(a->name, b->name);
	order = order ? order : COMPARE(a->kind, b->kind);
	return order ? order : strverscmp(a->text, b->text);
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

void print_events_json_start(FILE *out, const struct event_input *input)
{
	fputs("{\"format\": 1, \"backend\": ", out);
	text_print_json(out, input->source.reader.backend);
	fprintf(out, ", \"time_source\": \"%s\"", event_time_source(input));
	struct completeness completeness =
		event_filter_completeness(&input->filter, &input->merge.catalogue);
	completeness_print_json(out, &completeness);
}

/** Prints a row's object without its closing brace. */
static void print_json_row(FILE *out, const struct event_counts *counts,
			   const struct count_row *row)
{
	fprintf(out, "%s{\"name\": ", row == counts->rows.items ? "" : ", ");
	text_print_json(out, row->definition->name);
	fprintf(out, ", \"kind\": \"%s\", \"count\": %lu", event_kind_name(row->definition->kind),
		row->count);
}

static void print_json_counts(FILE *out, const struct event_input *input,
			      const struct event_counts *counts)
{
	print_events_json_start(out, input);
	put_count(out, "events", true, counts->events);
	put_count(out, "lost", true, counts->lost);
	put_count(out, "unknown", true, counts->unknown);
	put_count(out, "damaged", true, counts->damaged);
	put_count(out, "first_time", counts->events, counts->first_ns);
	put_count(out, "last_time", counts->events, counts->last_ns);
	fputs(", \"counts\": [", out);
	vector_each(row, &counts->rows) {
		print_json_row(out, counts, row);
		putc('}', out);
	}
	fputs("]}\n", out);
}

static void print_text_counts(FILE *out, const struct event_input *input,
			      const struct event_counts *counts)
{
	int columns = count_columns(MAX(counts->events, counts->lost), "Count");
	fprintf(out, "%s event%s", COUNT_TEXT(counts->events), plural(counts->events));
	if (counts->events > 1)
		fprintf(out, " in %s (%s)", TIME_TEXT(counts->last_ns - counts->first_ns),
			event_time_source(input));
	fprintf(out, "\n\n%*s  Kind   Event\n", columns, "Count");
	for (size_t i = 0; i < shown_rows(input, counts->rows.count); i++) {
		const struct count_row *row = &counts->rows.items[i];
		fprintf(out, "%*s  %-5s  ", columns, COUNT_TEXT(row->count),
			event_kind_name(row->definition->kind));
		text_print(out, row->definition->name);
		putc('\n', out);
	}
	if (counts->unknown)
		fprintf(out, "%*s         [unknown]\n", columns, COUNT_TEXT(counts->unknown));
	if (counts->lost)
		fprintf(out, "%*s         [lost]\n", columns, COUNT_TEXT(counts->lost));
	print_rest(out, &input->session, counts->rows.count, "event");
}

int print_event_counts(FILE *out, struct events_command *command, struct ptsight_error *error)
{
	AUTO(event_counts) struct event_counts counts = { 0 };
	TRY(count_events(command, &counts, error));
	join_rows(&counts);
	(command->input.session.json ? print_json_counts : print_text_counts)(out, &command->input,
									      &counts);
	return 0;
}

static void print_json_list(FILE *out, const struct event_input *input,
			    const struct event_counts *counts)
{
	print_events_json_start(out, input);
	fputs(", \"definitions\": [", out);
	vector_each(row, &counts->rows) {
		const struct definition *definition = row->definition;
		print_json_row(out, counts, row);
		fprintf(out, ", \"id\": \"0x%08x\", \"place\": ", definition->id);
		text_print_json(out, *definition->place ? definition->place : NULL);
		fputs(", \"fields\": [", out);
		for (uint32_t i = 0; i < definition->field_count; i++) {
			const struct event_field *field = &definition->fields[i];
			fprintf(out, "%s{\"name\": ", i ? ", " : "");
			text_print_json(out, field->name);
			fprintf(out, ", \"type\": \"%.*s\"}", (int)strcspn(field->type, "@"),
				field->type);
		}
		fputs("]}", out);
	}
	fputs("]}\n", out);
}

static void print_text_list(FILE *out, const struct event_input *input,
			    const struct event_counts *counts)
{
	int columns = count_columns(counts->events, "Count");
	fprintf(out, "%*s  Kind   Event, fields and place\n", columns, "Count");
	for (size_t at = 0; at < shown_rows(input, counts->rows.count); at++) {
		const struct count_row *row = &counts->rows.items[at];
		const struct definition *definition = row->definition;
		fprintf(out, "%*s  %-5s  ", columns, COUNT_TEXT(row->count),
			event_kind_name(definition->kind));
		text_print(out, definition->name);
		putc('(', out);
		for (uint32_t i = 0; i < definition->field_count; i++) {
			const struct event_field *field = &definition->fields[i];
			fputs(i ? ", " : "", out);
			text_print(out, field->name);
			fprintf(out, ":%.*s", (int)strcspn(field->type, "@"), field->type);
		}
		fputs(*definition->place ? ")  " : ")", out);
		text_print(out, definition->place);
		putc('\n', out);
	}
	print_rest(out, &input->session, counts->rows.count, "definition");
}

int print_event_list(FILE *out, struct events_command *command, struct ptsight_error *error)
{
	AUTO(event_counts) struct event_counts counts = { 0 };
	TRY(count_events(command, &counts, error));
	vector_sort(&counts.rows, compare_names);
	(command->input.session.json ? print_json_list : print_text_list)(out, &command->input,
									  &counts);
	command->has_matched = true;
	return 0;
}
