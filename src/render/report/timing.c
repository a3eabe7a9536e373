// How long each function's calls took.
#include "render/report/print.h"

void put_call_times(struct json_writer *json, const struct call_times *times)
{
	const struct call_times *shown = times ? times : &(struct call_times){ 0 };
	json_put_count(json, "timed_calls", true, shown->calls);
	json_put_count(json, "call_sum_ns", times, shown->sum_ns);
	json_put_count(json, "call_min_ns", times, shown->min_ns);
	json_put_count(json, "call_median_ns", times, shown->median_ns);
	json_put_count(json, "call_p99_ns", times, shown->p99_ns);
	json_put_count(json, "call_max_ns", times, shown->max_ns);
}

int rank_by_call_times(struct ranking *ranking, struct ptsight_error *error)
{
	if (ranking->measure)
		return fail(error, EINVAL, "--timing ranks by its own times, so leave out --by");
	ranking->measure = MEASURE_CALL_TIME;
	ranking->order = ranking->has_order ? ranking->order : SORT_TOTAL;
	return 0;
}

static void print_row(FILE *out, const struct summary *summary, const struct row *row, int columns)
{
	const struct call_times *times = call_times_find(&summary->call_times, row->function);
	const struct call_times *shown = times ? times : &(struct call_times){ 0 };
	const uint64_t figures[] = { shown->min_ns, shown->median_ns, shown->p99_ns,
				     shown->max_ns };
	fprintf(out, "%*s  %*s  %*s  %*s  ", TIME_COLUMNS,
		TIME_TEXT(summary_spent_ns(summary, row->total_spent)), TIME_COLUMNS,
		TIME_TEXT(summary_spent_ns(summary, row->self_spent)), columns,
		COUNT_TEXT(row->calls), columns, COUNT_TEXT(shown->calls));
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
		fprintf(out, "%*s  ", TIME_COLUMNS, times ? TIME_TEXT(figures[i]) : "-");
	print_line(out, "%s", function_short_name(summary->modules, row->function));
}

int print_timing(const struct section *section, struct ptsight_error *error)
{
	FILE *out = section->out;
	const struct display *display = section->display;
	const struct summary *summary = section->summary;
	(void)error;
	if (display->json) // each function has its keys
		return 0;
	size_t count = 0;
	uint64_t most_calls = 0;
	vector_each(row, &summary->rows)
		if (display_shows(display, summary->modules, row->function))
			most_calls = MAX(most_calls, row->calls);

	int columns = count_columns(most_calls, "Calls");
	fprintf(out,
		"\nTime per function, and wall time per call (%s). A call is timed if all of it is "
		"traced.\n\n  Total     Self  %*s  %*s      Min   Median      P99      Max  "
		"Function\n",
		time_source(summary), columns, "Calls", columns, "Timed");
	vector_each(row, &summary->rows)
		if (display_shows(display, summary->modules, row->function) &&
		    display_has_room(display, count++))
			print_row(out, summary, row, columns);
	print_rest(out, display, count, "function");
	return 0;
}
