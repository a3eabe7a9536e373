// Plain-text tables.
#include "cli/print.h"

#include <sys/ioctl.h>

#include "base/saturate.h"

#define MAX_NAME_COLUMNS 200
#define MIN_NAME_COLUMNS 20
#define USUAL_NAME_COLUMNS 40 // longer names in a file push the module along

const char *ipc_text(char buffer[COUNT_TEXT_BYTES], const struct row *row)
{
	if (!row_has_ipc(row))
		return "-";
	snprintf(buffer, COUNT_TEXT_BYTES, "%.2f", row_ipc(row));
	return buffer;
}

const char *why_no_cycles(const struct trace *trace)
{
	if (trace->backend && strcmp(trace->backend, "soft") == 0)
		return "there are no cycles and no IPC, as software cannot count cycles; record on "
		       "Intel PT (see ptsight doctor), or simulate with gem5 and use ptsight "
		       "import";
	if (!trace->setup.has_pt)
		return "there are no cycles and no IPC, as this CPU's branch stacks have no cycle "
		       "counts; record on Intel Skylake or later";
	return "there are no cycles and no IPC, as the trace has no CYC packets; record without "
	       "--no-cycles, or with perf record -e intel_pt/cyc/u";
}

const char *describe_totals(const struct summary *summary, char *buffer, size_t size)
{
	const struct trace *trace = summary->trace;
	char gaps[64] = "no gaps", cycles[48] = "", calls[48] = "", share[32] = "", amount[96];
	if (summary->gap_count)
		snprintf(gaps, sizeof(gaps), "%s gap%s (lower bounds)",
			 COUNT_TEXT(summary->gap_count), plural(summary->gap_count));
	if (trace->has_cycles)
		snprintf(cycles, sizeof(cycles), " %s cycles,",
			 COUNT_TEXT(summary->spent[SPENT_CYCLES]));
	if (summary_knows_calls(summary))
		snprintf(calls, sizeof(calls), " %s call%s,", COUNT_TEXT(summary->calls),
			 plural(summary->calls));
	if (trace->skipped_bytes)
		snprintf(share, sizeof(share), "%.0f%% decoded: ",
			 MIN(100 - percent(trace->skipped_bytes, trace->trace_bytes), 99));
	if (summary_is_sampled(summary))
		snprintf(amount, sizeof(amount), "%s sample%s with %s branches",
			 COUNT_TEXT(summary->samples), plural(summary->samples),
			 COUNT_TEXT(summary->branches));
	else
		snprintf(amount, sizeof(amount), "%s instructions",
			 COUNT_TEXT(summary->instructions));
	snprintf(buffer, size, "%s%s,%s%s %s thread%s, %s", share, amount, cycles, calls,
		 COUNT_TEXT(summary->threads.count), plural(summary->threads.count), gaps);
	return buffer;
}

void print_heading(FILE *out, const struct study *study, const struct summary *summary)
{
	char totals[256];
	text_print(out, study->trace->command ? study->trace->command : study->source.name);
	fprintf(out, "\n%s\nOverhead is the share of %s.",
		describe_totals(summary, totals, sizeof(totals)), weight_name(summary));
	if (summary->seconds >= 0)
		fprintf(out, " Time: %s, %s.",
			TIME_TEXT(saturate_u64(summary->seconds * NS_PER_SECOND)),
			time_source(summary));
	if (summary_is_sampled(summary))
		fputs("\nSampled: every figure counts only what lies within the samples.", out);
	if (study->trace->setup.is_snapshot)
		fputs("\nSnapshots: every figure counts only the latest trace before each.", out);
	fputs("\n", out);
}

int count_columns(uint64_t largest, const char *title)
{
	return (int)MAX(strlen(COUNT_TEXT(largest)), strlen(title));
}

enum column {
	COLUMN_CALLS,
	COLUMN_BRANCHES,
	COLUMN_SELF,
	COLUMN_TOTAL,
	COLUMN_CYCLES,
	COLUMN_IPC,
	COLUMN_TIME,
	COLUMNS,
};

static const char *const titles[COLUMNS] = { "Calls",  "Branches", "Self", "Total",
					     "Cycles", "IPC",	   "Time" };

struct columns {
	int widths[COLUMNS]; // 0 for one that is left out
	size_t name;
	bool cut_names;
};

static bool has_column(const struct summary *summary, enum column column)
{
	if (column == COLUMN_BRANCHES || column == COLUMN_TOTAL)
		return summary_is_sampled(summary) == (column == COLUMN_BRANCHES);
	if (column >= COLUMN_CYCLES)
		return column == COLUMN_TIME ? summary->trace->has_fine_time
					     : summary->trace->has_cycles;
	return true;
}

static const char *cell(const struct summary *summary, const struct row *row, enum column column,
			char buffer[COUNT_TEXT_BYTES])
{
	const uint64_t counts[] = { row->calls, row->branches, row->self, row->total,
				    row->self_spent[SPENT_CYCLES] };
	if (column == COLUMN_IPC)
		return ipc_text(buffer, row);
	if (column == COLUMN_TIME)
		return time_text(buffer,
				 trace_ticks_ns(summary->trace, row->self_spent[SPENT_TICKS]));
	if ((column == COLUMN_SELF && !knows_instructions(summary, row->self)) ||
	    (column == COLUMN_CALLS && !row_knows_calls(summary, row)))
		return "-";
	return text_count(buffer, counts[column]);
}

static struct columns measure(FILE *out, const struct study *study, const struct summary *summary)
{
	struct columns columns = { .name = strlen("Function") };
	size_t module = strlen("Module"), shown = 0;
	char buffer[COUNT_TEXT_BYTES];
	vector_each(row, &summary->rows) {
		if (!study_shows(study, row->function) || (study->limit && shown++ >= study->limit))
			continue;
		for (enum column i = 0; i < COLUMNS; i++)
			if (has_column(summary, i))
				columns.widths[i] =
					MAX(columns.widths[i],
					    (int)MAX(strlen(titles[i]),
						     strlen(cell(summary, row, i, buffer))));
		columns.name = MAX(columns.name,
				   text_columns(function_name(summary->modules, row->function)));
		module = MAX(module,
			     text_columns(function_module_name(summary->modules, row->function)));
	}

	struct winsize terminal;
	columns.cut_names = ioctl(fileno(out), TIOCGWINSZ, &terminal) == 0 && terminal.ws_col;
	size_t others = strlen("Overhead") + module + 4;
	for (enum column i = 0; i < COLUMNS; i++)
		others += columns.widths[i] ? (size_t)columns.widths[i] + 2 : 0;
	size_t room = columns.cut_names ? MAX(terminal.ws_col, others + MIN_NAME_COLUMNS) - others
					: USUAL_NAME_COLUMNS;
	columns.name = MIN(columns.name, MIN(room, MAX_NAME_COLUMNS));
	return columns;
}

static void print_titles(FILE *out, const struct columns *columns)
{
	fputs("\nOverhead  ", out);
	for (enum column i = 0; i < COLUMNS; i++)
		if (columns->widths[i])
			fprintf(out, "%*s  ", columns->widths[i], titles[i]);
	fprintf(out, "%-*s  Module\n", (int)columns->name, "Function");
}

static void print_row(FILE *out, const struct summary *summary, const struct row *row,
		      const struct columns *columns)
{
	char fitted[4 * MAX_NAME_COLUMNS + 1];
	const char *name = function_name(summary->modules, row->function);
	fprintf(out, "%7.2f%%  ", overhead(summary, row));
	for (enum column i = 0; i < COLUMNS; i++)
		if (columns->widths[i])
			fprintf(out, "%*s  ", columns->widths[i], cell(summary, row, i, fitted));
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
			print_titles(out, &columns);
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
