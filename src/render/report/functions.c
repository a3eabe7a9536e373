// Plain-text tables.
#include "render/report/print.h"

#include <sys/ioctl.h>

#include "symbol/short_name.h"

#define MAX_NAME_COLUMNS 200
#define MIN_NAME_COLUMNS 20
#define AMPLE_NAME_COLUMNS 32 // for which figures give way
#define USUAL_NAME_COLUMNS 60 // longer names in a file push the module along

const char *ipc_text(char buffer[COUNT_TEXT_BYTES], const struct row *row)
{
	if (!row_has_ipc(row))
		return "-";
	snprintf(buffer, COUNT_TEXT_BYTES, "%.2f", row_ipc(row));
	return buffer;
}

const char *rate_text(char buffer[COUNT_TEXT_BYTES], const struct row *row)
{
	double rate = row_rate(row);
	if (!row_has_rate(row))
		return "-";
	snprintf(buffer, COUNT_TEXT_BYTES, "%.*f", rate < 1 ? 2 : 1, rate);
	return rate < 0.005 ? "<0.01" : buffer;
}

const char *some_time_text(char buffer[COUNT_TEXT_BYTES], uint64_t ns)
{
	return ns ? time_text(buffer, ns) : "-";
}

const char *weight_text(char buffer[COUNT_TEXT_BYTES], const struct summary *summary,
			uint64_t weight)
{
	return weight_is_time(summary) ? some_time_text(buffer, weight)
				       : text_count(buffer, weight);
}

const char *share_text(char buffer[COUNT_TEXT_BYTES], const struct summary *summary,
		       uint64_t weight)
{
	snprintf(buffer, COUNT_TEXT_BYTES, "%.*f%%", share_decimals(summary),
		 percent(weight, summary_weight(summary)));
	return buffer;
}

const char *why_no_cycles(const struct summary *summary)
{
	if (facts_are_of_software(&summary->facts))
		return "there are no cycles and no IPC, as software cannot count cycles; record on "
		       "Intel PT (see ptsight doctor), or simulate with gem5 and use ptsight "
		       "import";
	if (!summary->setup.has_pt)
		return "there are no cycles and no IPC, as this CPU's branch stacks have no cycle "
		       "counts; record on Intel Skylake or later";
	return "there are no cycles and no IPC, as the trace has no CYC packets; record without "
	       "--no-cycles, or with perf record -e intel_pt/cyc/u";
}

int count_columns(uint64_t largest, const char *title)
{
	return (int)MAX(strlen(COUNT_TEXT(largest)), strlen(title));
}

enum column {
	COLUMN_INCLUSIVE,
	COLUMN_CPU,
	COLUMN_KERNEL,
	COLUMN_WAIT,
	COLUMN_CALLS,
	COLUMN_BRANCHES,
	COLUMN_SELF,
	COLUMN_TOTAL,
	COLUMN_RATE,
	COLUMN_CYCLES,
	COLUMN_IPC,
	COLUMN_TIME,
	COLUMNS,
};

static const char *const titles[COLUMNS] = { "With callees", "CPU",	 "Kernel", "Waiting",
					     "Calls",	     "Branches", "Self",   "Total",
					     "Insn/ns",	     "Cycles",	 "IPC",	   "Time" };

struct columns {
	int widths[COLUMNS]; // 0 for one that is left out
	size_t name;
	bool cut_names;
};

static bool has_column(const struct summary *summary, enum column column)
{
	switch (column) {
	case COLUMN_INCLUSIVE:
		return summary->ranking.order == SORT_TOTAL &&
		       summary->weight != WEIGHT_INSTRUCTIONS && !summary_is_sampled(summary);
	case COLUMN_CPU:
	case COLUMN_KERNEL:
	case COLUMN_RATE:
		return weight_is_sampled(summary);
	case COLUMN_WAIT:
		return summary->weight == WEIGHT_WALL_TIME;
	case COLUMN_BRANCHES:
	case COLUMN_TOTAL:
		return summary_is_sampled(summary) == (column == COLUMN_BRANCHES);
	case COLUMN_CYCLES:
	case COLUMN_IPC:
		return summary->facts.has_cycles;
	case COLUMN_TIME:
		return summary->facts.has_fine_time;
	default:
		return true;
	}
}

static const char *cell(const struct summary *summary, const struct row *row, enum column column,
			char buffer[COUNT_TEXT_BYTES])
{
	switch (column) {
	case COLUMN_INCLUSIVE:
		return share_text(buffer, summary, row_total_weight(summary, row));
	case COLUMN_CPU:
		return some_time_text(buffer, row->self_time.cpu_ns);
	case COLUMN_KERNEL:
		return some_time_text(buffer, row->self_time.kernel_ns);
	case COLUMN_WAIT:
		return some_time_text(buffer, row->self_time.wait_ns);
	case COLUMN_CALLS:
		return row_knows_calls(summary, row) ? text_count(buffer, row->calls) : "-";
	case COLUMN_BRANCHES:
		return text_count(buffer, row->branches);
	case COLUMN_SELF:
		return knows_instructions(summary, row->self) ? text_count(buffer, row->self) : "-";
	case COLUMN_TOTAL:
		return text_count(buffer, row->total);
	case COLUMN_RATE:
		return rate_text(buffer, row);
	case COLUMN_CYCLES:
		return text_count(buffer, row->self_spent[SPENT_CYCLES]);
	case COLUMN_IPC:
		return ipc_text(buffer, row);
	default:
		return time_text(buffer, summary_spent_ns(summary, row->self_spent));
	}
}

/** On a narrow terminal, drops the figures that say least. Returns how many columns that frees. */
static size_t drop_columns(struct columns *columns, size_t lacking)
{
	static const enum column spare[] = { COLUMN_TOTAL, COLUMN_CPU, COLUMN_SELF, COLUMN_KERNEL };
	// The instructions stay unless they are there as a rate.
	size_t freed = 0, count = columns->widths[COLUMN_RATE] ? ARRAY_SIZE(spare) : 1;
	for (size_t i = 0; i < count && freed < lacking; i++) {
		freed += columns->widths[spare[i]] ? (size_t)columns->widths[spare[i]] + 2 : 0;
		columns->widths[spare[i]] = 0;
	}
	return freed;
}

static struct columns measure(FILE *out, const struct display *display,
			      const struct summary *summary)
{
	struct columns columns = { .name = strlen("Function") };
	size_t module = strlen("Module"), shown = 0;
	char buffer[COUNT_TEXT_BYTES];
	vector_each(row, &summary->rows) {
		if (!display_shows(display, summary->modules, row->function) ||
		    !display_has_room(display, shown++))
			continue;
		for (enum column i = 0; i < COLUMNS; i++)
			if (has_column(summary, i))
				columns.widths[i] =
					MAX(columns.widths[i],
					    (int)MAX(strlen(titles[i]),
						     strlen(cell(summary, row, i, buffer))));
		columns.name =
			MAX(columns.name,
			    text_columns(function_short_name(summary->modules, row->function)));
		module = MAX(module,
			     text_columns(function_module_name(summary->modules, row->function)));
	}

	struct winsize terminal;
	columns.cut_names = ioctl(fileno(out), TIOCGWINSZ, &terminal) == 0 && terminal.ws_col;
	size_t others = strlen("Overhead") + module + 4;
	for (enum column i = 0; i < COLUMNS; i++)
		others += columns.widths[i] ? (size_t)columns.widths[i] + 2 : 0;
	size_t needed = others + MIN(columns.name, AMPLE_NAME_COLUMNS);
	if (columns.cut_names && needed > terminal.ws_col)
		others -= drop_columns(&columns, needed - terminal.ws_col);
	size_t room = columns.cut_names ? MAX(terminal.ws_col, others + MIN_NAME_COLUMNS) - others
					: USUAL_NAME_COLUMNS;
	columns.cut_names &= !display->has_full_names;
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
	const char *name = function_short_name(summary->modules, row->function);
	fprintf(out, "%8s  ", SHARE_TEXT(summary, row_weight(summary, row)));
	for (enum column i = 0; i < COLUMNS; i++)
		if (columns->widths[i])
			fprintf(out, "%*s  ", columns->widths[i], cell(summary, row, i, fitted));
	if (columns->cut_names || text_columns(name) <= columns->name)
		fputs(name_fit(fitted, sizeof(fitted), name, columns->name), out);
	else
		text_print(out, name);
	print_line(out, "  %s", function_module_name(summary->modules, row->function));
}

void print_rest(FILE *out, const struct display *display, size_t count, const char *what)
{
	if (display->limit && count > display->limit)
		fprintf(out, "%8s  %s more %s%s; --limit 0 shows all\n", "...",
			COUNT_TEXT(count - display->limit), what, plural(count - display->limit));
}

enum side {
	CALLERS,
	CALLEES,
	ANY_CALLERS
};

/** Prints the edges that have @function at one end, with their shares of all those. */
static void print_edges(FILE *out, const struct display *display, const struct modules *modules,
			const struct edges *edges, enum side side, uint32_t function)
{
	uint64_t sum = 0;
	size_t count = 0;
	for (int printing = 0; printing < 2; printing++) {
		vector_each(edge, &edges->all) {
			if (side != ANY_CALLERS &&
			    (side == CALLERS ? edge->callee : edge->caller) != function)
				continue;
			sum += printing ? 0 : edge->count;
			if (!printing || !display_has_room(display, count++))
				continue;
			uint32_t other = side == CALLEES ? edge->callee : edge->caller;
			print_line(out, "%7.2f%%  %*s  %s  (%s)", percent(edge->count, sum),
				   count_columns(sum, ""), COUNT_TEXT(edge->count),
				   function_short_name(modules, other),
				   function_module_name(modules, other));
		}
	}
	if (!count && side != ANY_CALLERS)
		fputs("    none\n", out);
	print_rest(out, display, count, side == CALLEES ? "callee" : "caller");
}

static void print_functions(FILE *out, const struct display *display, const struct summary *summary)
{
	struct columns columns = measure(out, display, summary);
	bool detailed = display->symbols.all.count > 0;
	size_t count = 0;
	vector_each(row, &summary->rows) {
		if (!display_shows(display, summary->modules, row->function) ||
		    !display_has_room(display, count++))
			continue;
		if (count == 1 || detailed)
			print_titles(out, &columns);
		print_row(out, summary, row, &columns);
		if (!detailed)
			continue;
		const char *name = function_name(summary->modules, row->function);
		if (strcmp(name, function_short_name(summary->modules, row->function)) != 0)
			print_line(out, "In full: %s", name);
		fputs("\nCallers\n", out);
		print_edges(out, display, summary->modules, &summary->edges, CALLERS,
			    row->function);
		fputs("\nCallees\n", out);
		print_edges(out, display, summary->modules, &summary->edges, CALLEES,
			    row->function);
	}
	print_rest(out, display, count, "function");
}

void print_profile(FILE *out, const struct display *display, const struct summary *summary)
{
	bool waits_lead = summary_mostly_waits(summary);
	if (waits_lead)
		print_waits(out, display, summary);
	print_functions(out, display, summary);
	if (!waits_lead && waits_matter(summary))
		print_waits(out, display, summary);
}

void print_watches(FILE *out, const struct display *display, const struct summary *summary)
{
	vector_each(watch, &summary->watches) {
		putc('\n', out);
		if (!watch->sites) {
			print_line(out, "Watch %s: not found so far", watch->text);
			continue;
		}
		print_line(out, "Watch %s: %s hit%s%s", watch->text, COUNT_TEXT(watch->hits),
			   plural(watch->hits), watch->hits ? ", by caller" : "");
		print_edges(out, display, summary->modules, &watch->callers, ANY_CALLERS,
			    FUNCTION_NONE);
	}
}
