// Plain-text tables.
#include "cli/print.h"

#include <sys/ioctl.h>

#include "base/text.h"

#define MAX_NAME_COLUMNS 200
#define MIN_NAME_COLUMNS 20
#define USUAL_NAME_COLUMNS 40 // longer names in a file push the module along

const char *describe_totals(const struct summary *summary, char *buffer, size_t size)
{
	char gaps[64] = "no gaps";
	if (summary->gap_count)
		snprintf(gaps, sizeof(gaps), "%s gap%s (lower bounds)",
			 COUNT_TEXT(summary->gap_count), plural(summary->gap_count));
	snprintf(buffer, size, "%s instructions, %s call%s, %s thread%s, %s",
		 COUNT_TEXT(summary->instructions), COUNT_TEXT(summary->calls),
		 plural(summary->calls), COUNT_TEXT(summary->threads.count),
		 plural(summary->threads.count), gaps);
	return buffer;
}

void print_heading(FILE *out, const struct study *study, const struct summary *summary)
{
	char totals[256];
	text_print(out, study->trace->command ? study->trace->command : study->source.input.name);
	fprintf(out, "\n%s\nOverhead is the share of instructions.",
		describe_totals(summary, totals, sizeof(totals)));
	if (summary->seconds >= 0)
		fprintf(out, " Time: %.3f s, instrumented.", summary->seconds);
	fputs("\n", out);
}

int count_columns(uint64_t largest, const char *title)
{
	return (int)MAX(strlen(COUNT_TEXT(largest)), strlen(title));
}

struct columns {
	int instructions, calls;
	size_t name;
	bool cut_names;
};

static struct columns measure(FILE *out, const struct study *study, const struct summary *summary)
{
	struct columns columns = { count_columns(summary->instructions, "Total"), 0,
				   strlen("Function"), false };
	size_t module = strlen("Module"), shown = 0;
	uint64_t most_calls = 0;
	vector_each(row, &summary->rows) {
		if (!study_shows(study, row->function) || (study->limit && shown++ >= study->limit))
			continue;
		most_calls = MAX(most_calls, row->calls);
		columns.name = MAX(columns.name,
				   text_columns(function_name(summary->modules, row->function)));
		module = MAX(module,
			     text_columns(function_module_name(summary->modules, row->function)));
	}
	columns.calls = count_columns(most_calls, "Calls");

	struct winsize terminal;
	columns.cut_names = ioctl(fileno(out), TIOCGWINSZ, &terminal) == 0 && terminal.ws_col;
	size_t others = strlen("Overhead") + 2 * (size_t)columns.instructions +
			(size_t)columns.calls + module + 10;
	size_t room = columns.cut_names ? MAX(terminal.ws_col, others + MIN_NAME_COLUMNS) - others
					: USUAL_NAME_COLUMNS;
	columns.name = MIN(columns.name, MIN(room, MAX_NAME_COLUMNS));
	return columns;
}

static void print_row(FILE *out, const struct summary *summary, const struct row *row,
		      const struct columns *columns)
{
	char fitted[4 * MAX_NAME_COLUMNS + 1];
	const char *name = function_name(summary->modules, row->function);
	fprintf(out, "%7.2f%%  %*s  %*s  %*s  ", percent(row->self, summary->instructions),
		columns->calls, COUNT_TEXT(row->calls), columns->instructions,
		COUNT_TEXT(row->self), columns->instructions, COUNT_TEXT(row->total));
	if (columns->cut_names || text_columns(name) <= columns->name)
		fputs(text_fit(fitted, sizeof(fitted), name, columns->name), out);
	else
		text_print(out, name);
	fputs("  ", out);
	text_print(out, function_module_name(summary->modules, row->function));
	putc('\n', out);
}

void print_rest(FILE *out, const struct study *study, size_t count, const char *what)
{
	if (study->limit && count > study->limit)
		fprintf(out, "%8s  %s more %s%s; --limit 0 shows all\n", "...",
			COUNT_TEXT(count - study->limit), what, plural(count - study->limit));
}

enum side {
	CALLERS,
	CALLEES,
	ANY_CALLERS
};

/** Prints the edges that have @function at one end, with their shares of all those. */
static void print_edges(FILE *out, const struct study *study, const struct edges *edges,
			enum side side, uint32_t function)
{
	const struct modules *modules = &study->trace->modules;
	uint64_t sum = 0;
	size_t count = 0;
	for (int printing = 0; printing < 2; printing++) {
		vector_each(edge, &edges->all) {
			if (side != ANY_CALLERS &&
			    (side == CALLERS ? edge->callee : edge->caller) != function)
				continue;
			sum += printing ? 0 : edge->count;
			if (!printing || (count++ >= study->limit && study->limit))
				continue;
			fprintf(out, "%7.2f%%  %*s  ", percent(edge->count, sum),
				count_columns(sum, ""), COUNT_TEXT(edge->count));
			text_print(out, function_name(modules, side == CALLEES ? edge->callee
									       : edge->caller));
			putc('\n', out);
		}
	}
	if (!count && side != ANY_CALLERS)
		fputs("    none\n", out);
	print_rest(out, study, count, side == CALLEES ? "callee" : "caller");
}

void print_functions(FILE *out, const struct study *study, const struct summary *summary)
{
	struct columns columns = measure(out, study, summary);
	bool detailed = study->symbols.all.count > 0;
	size_t count = 0;
	vector_each(row, &summary->rows) {
		if (!study_shows(study, row->function) || (count++ >= study->limit && study->limit))
			continue;
		if (count == 1 || detailed)
			fprintf(out, "\nOverhead  %*s  %*s  %*s  %-*s  Module\n", columns.calls,
				"Calls", columns.instructions, "Self", columns.instructions,
				"Total", (int)columns.name, "Function");
		print_row(out, summary, row, &columns);
		if (!detailed)
			continue;
		fputs("\nCallers\n", out);
		print_edges(out, study, &summary->edges, CALLERS, row->function);
		fputs("\nCallees\n", out);
		print_edges(out, study, &summary->edges, CALLEES, row->function);
	}
	print_rest(out, study, count, "function");
}

void print_watches(FILE *out, const struct study *study, const struct summary *summary)
{
	vector_each(watch, &summary->watches) {
		fputs("\nWatch ", out);
		text_print(out, watch->watch->text);
		if (!watch->watch->sites.count) {
			fputs(": not found so far\n", out);
			continue;
		}
		fprintf(out, ": %s hit%s%s\n", COUNT_TEXT(watch->hits), plural(watch->hits),
			watch->hits ? ", by caller" : "");
		print_edges(out, study, &watch->callers, ANY_CALLERS, FUNCTION_NONE);
	}
}
