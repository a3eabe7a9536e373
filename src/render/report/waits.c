// Where the program waited, by its own functions.
#include "render/report/print.h"

#include "base/saturate.h"

#define MAX_UNASKED_WAITS 8
#define MAX_NAME_COLUMNS 32 // a longer name pushes the rest of its line along
#define NAME_BYTES 400

const char *describe_stall(const struct summary *summary, char *buffer, size_t size)
{
	snprintf(buffer, size, "Mostly waiting: for %s of %s, no thread ran",
		 TIME_TEXT(summary_stalled_ns(summary)),
		 TIME_TEXT(saturate_u64(summary->seconds * NS_PER_SECOND)));
	return summary->origin.mostly_waits    ? "Mostly waiting"
	       : summary_mostly_waits(summary) ? buffer
					       : NULL;
}

bool waits_matter(const struct summary *summary)
{
	const struct wait_row *longest =
		summary->waits.rows.count ? summary->waits.rows.items : NULL;
	double whole_ns = summary->seconds >= 0 ? summary->seconds * NS_PER_SECOND
						: (double)summary->time.own.cpu_ns;
	return longest && (summary->weight == WEIGHT_WALL_TIME || summary_mostly_waits(summary) ||
			   (!longest->is_idle && longest->ns >= MIN_NOTABLE_WAIT_NS &&
			    (double)longest->ns >= whole_ns / 10));
}

static bool shows_all(const struct display *display, const struct summary *summary)
{
	return summary->weight == WEIGHT_WALL_TIME || !display->limit;
}

bool wait_passes_filters(const struct display *display, const struct summary *summary,
			 const struct wait_row *row)
{
	return display_shows(display, summary->modules, row->call.function) ||
	       (row->call.callee && display_shows(display, summary->modules, row->call.callee));
}

bool wait_is_shown(const struct display *display, const struct summary *summary,
		   const struct wait_row *row)
{
	return (shows_all(display, summary) || row->ns >= summary->waits.rows.items->ns / 100) &&
	       wait_passes_filters(display, summary, row);
}

/** Returns the width of the names in the first few lines. */
static size_t name_columns(const struct display *display, const struct summary *summary)
{
	size_t columns = strlen("Function"), count = 0;
	vector_each(row, &summary->waits.rows) {
		if (count == 2 * MAX_UNASKED_WAITS)
			break;
		if (!wait_is_shown(display, summary, row))
			continue;
		columns = MAX(columns, text_columns(function_short_name(summary->modules,
									row->call.function)));
		count++;
	}
	return MIN(columns, MAX_NAME_COLUMNS);
}

static void describe_locks(const struct summary *summary, const struct wait_row *row, char *text,
			   size_t size)
{
	const struct lock_row *lock = &summary->waits.locks.items[row->first_lock];
	char address[24], others[48] = "";
	snprintf(address, sizeof(address), "0x%lx", lock->place.lock);
	if (row->lock_count > 1)
		snprintf(others, sizeof(others), "; and on %s more",
			 COUNT_TEXT(row->lock_count - 1));
	snprintf(text, size, " on %.*s%s%.*s%s", NAME_BYTES, lock->name ? lock->name : address,
		 lock->releaser ? ", released by " : "", NAME_BYTES,
		 lock->releaser ? function_short_name(summary->modules, lock->releaser) : "",
		 others);
}

const char *describe_wait(const struct display *display, const struct summary *summary,
			  const struct wait_row *row, char line[WAIT_LINE_BYTES])
{
	const char *name =
		row ? function_short_name(summary->modules, row->call.function) : "Function";
	size_t columns = name_columns(display, summary);
	int used = snprintf(line, WAIT_LINE_BYTES, "%8s  %9s  %7s  %.*s%*s  ",
			    row ? TIME_TEXT(row->ns) : "Waiting",
			    row ? COUNT_TEXT(row->count) : "Times",
			    row ? COUNT_TEXT(row->threads) : "Threads", NAME_BYTES, name,
			    (int)(columns - MIN(columns, text_columns(name))), "");
	if (!row) {
		snprintf(line + used, WAIT_LINE_BYTES - (size_t)used, "In");
		return line;
	}
	const char *cause = wait_cause_name(row->cause, (char[WAIT_CAUSE_BYTES]){ 0 });
	const char *callee =
		row->call.callee ? function_short_name(summary->modules, row->call.callee) : "";
	if (cause && strcmp(callee, cause) == 0)
		callee = "";
	used += snprintf(line + used, WAIT_LINE_BYTES - (size_t)used, "%s%.*s%s%s",
			 row->is_idle ? "(idle) " : "", NAME_BYTES, callee,
			 *callee && cause ? ": " : "", cause ? cause : "");
	if (row->lock_count)
		describe_locks(summary, row, line + used, WAIT_LINE_BYTES - (size_t)used);
	return line;
}

void print_waits(FILE *out, const struct display *display, const struct summary *summary)
{
	char line[WAIT_LINE_BYTES];
	uint64_t limit = shows_all(display, summary) ? display->limit
						     : MIN(display->limit, MAX_UNASKED_WAITS);
	size_t count = 0;
	const char *stall = describe_stall(summary, line, sizeof(line));
	if (stall)
		fprintf(out, "\n%s.%s\n", stall,
			summary->weight == WEIGHT_WALL_TIME
				? ""
				: " --by wall ranks functions by that too.");
	vector_each(row, &summary->waits.rows) {
		if (!wait_is_shown(display, summary, row) || (count++ >= limit && limit))
			continue;
		if (count == 1)
			fprintf(out, "\n%s\n", describe_wait(display, summary, NULL, line));
		print_line(out, "%s", describe_wait(display, summary, row, line));
	}
	if (limit && count > limit)
		fprintf(out, "%8s  %s more wait%s; --limit 0 shows all\n", "...",
			COUNT_TEXT(count - limit), plural(count - limit));
}
