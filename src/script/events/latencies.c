// The table of spans.
#include "render/report/print.h"
#include "script/events/events.h"
#include "script/events/spans.h"

#define TIME_COLUMNS 7
#define FIGURES 5
#define FINE_BELOW_PS 99950 // from which time_text() has as many digits

struct span_line {
	const struct span_row *row;
	const char *name;
	uint64_t count, unpaired;
	uint64_t figures[FIGURES]; // the total first
};

struct span_table {
	struct spans spans;
	char *begin_pattern;
	VECTOR(struct span_line) lines;
};

static void auto_span_table(struct span_table *table)
{
	spans_fini(&table->spans);
	free(table->begin_pattern);
	vector_fini(&table->lines);
}

static int compare_totals(const void *one, const void *other)
{
	const struct span_line *a = one, *b = other;
	return *a->figures != *b->figures ? COMPARE(*b->figures, *a->figures)
					  : strcmp(a->name, b->name);
}

static bool list_lines(struct span_table *table, const char *pair)
{
	const struct spans *spans = &table->spans;
	vector_each(row, &spans->rows) {
		const struct call_times *found =
			call_times_find(&spans->times, (uint32_t)(row - spans->rows.items));
		struct call_times times = found ? *found : (struct call_times){ 0 };
		struct span_line line = {
			row,
			pair ? pair : row->name,
			times.calls,
			row->without_begin + row->without_end + row->across_losses,
			{ times.sum_ns, times.min_ns, times.median_ns, times.p99_ns, times.max_ns }
		};
		if ((line.count || line.unpaired) && !vector_push(&table->lines, line))
			return false;
	}
	vector_sort(&table->lines, compare_totals);
	return true;
}

static void print_json(FILE *out, const struct event_input *input, const struct span_table *table)
{
	struct json_writer *json = &(struct json_writer){ out };
	static const char *const keys[FIGURES] = { "sum_ns", "min_ns", "median_ns", "p99_ns",
						   "max_ns" };
	uint32_t unit = table->spans.units_per_ns;
	print_events_json_start(json, input);
	json_begin_list(json, "spans");
	vector_each(line, &table->lines) {
		json_begin_object(json, NULL);
		json_put_text(json, "name", line->name);
		json_put_count(json, "count", true, line->count);
		for (size_t i = 0; i < FIGURES; i++)
			json_put_format(json, keys[i], line->count,
					line->figures[i] % unit ? "%lu.%03lu" : "%lu",
					line->figures[i] / unit, line->figures[i] % unit);
		json_put_count(json, "without_end", true, line->row->without_end);
		json_put_count(json, "without_begin", true, line->row->without_begin);
		json_put_count(json, "across_losses", true, line->row->across_losses);
		json_end_object(json);
	}
	json_end_list(json);
	json_end_document(json);
}

static const char *figure_text(char buffer[COUNT_TEXT_BYTES], uint64_t figure, uint32_t unit)
{
	if (unit == 1 || figure >= FINE_BELOW_PS)
		return time_text(buffer, (figure + unit / 2) / unit);
	snprintf(buffer, COUNT_TEXT_BYTES, "%.*f ns", figure < 9995 ? 2 : 1, (double)figure / unit);
	return buffer;
}

static void print_text(FILE *out, const struct event_input *input, const struct span_table *table)
{
	uint64_t most = 0;
	vector_each(line, &table->lines)
		most = MAX(most, MAX(line->count, line->unpaired));
	int columns = count_columns(most, "Count"),
	    unpaired_columns = count_columns(most, "Unpaired");
	fprintf(out,
		"Time from each begin to its end (%s).\n\n"
		"%*s    Total      Min   Median      P99      Max  %*s  Span\n",
		event_time_source(input), columns, "Count", unpaired_columns, "Unpaired");
	for (size_t at = 0; at < shown_rows(input, table->lines.count); at++) {
		const struct span_line *line = &table->lines.items[at];
		char buffer[COUNT_TEXT_BYTES];
		fprintf(out, "%*s  ", columns, COUNT_TEXT(line->count));
		for (size_t i = 0; i < FIGURES; i++)
			fprintf(out, "%*s  ", TIME_COLUMNS,
				line->count ? figure_text(buffer, line->figures[i],
							  table->spans.units_per_ns)
					    : "-");
		print_line(out, "%*s  %s", unpaired_columns, COUNT_TEXT(line->unpaired),
			   line->name);
	}
	print_rest(out, &input->session.display, table->lines.count, "span");
}

static bool has_span_events(const struct catalogue *catalogue)
{
	vector_each(definition, &catalogue->definitions)
		if (!(*definition)->flaw && (*definition)->kind != EVENT_POINT &&
		    (*definition)->kind != EVENT_FULL)
			return true;
	return false;
}

int print_event_spans(FILE *out, struct events_command *command, struct ptsight_error *error)
{
	struct event_input *input = &command->input;
	AUTO(span_table) struct span_table table = { 0 };
	const char *pair = command->span_pair;
	if (pair) {
		size_t length = strcspn(pair, ",");
		TRY_MEMORY(table.begin_pattern = strndup(pair, length), error);
		table.spans.begin_pattern = table.begin_pattern;
		table.spans.end_pattern = pair + length + 1;
	} else if (!has_span_events(&input->merge.catalogue)) {
		return fail(error, ENODATA,
			    "%s has no spans; mark them with PTSIGHT_BEGIN and PTSIGHT_END, record "
			    "with --args, or pair "
			    "any two events with --spans=BEGIN,END",
			    input->source.name);
	}
	TRY(spans_measure(&table.spans, &input->filter, &input->merge, error));
	TRY_MEMORY(list_lines(&table, pair), error);
	(input->session.display.json ? print_json : print_text)(out, input, &table);
	command->has_matched = table.lines.count;
	return 0;
}
