// The comparison as plain text.
#include <math.h>

#include "cli/diff/diff.h"
#include "cli/print.h"

#define USUAL_NAME_COLUMNS 40 // longer names push the module along

enum column {
	COLUMN_SELF_CHANGE,
	COLUMN_SELF_PERCENT,
	COLUMN_SELF,
	COLUMN_TOTAL_CHANGE,
	COLUMN_TOTAL,
	COLUMN_CALLS_CHANGE,
	COLUMN_CALLS,
	COLUMNS,
};

static const char *const titles[COLUMNS] = { "+/-Self", "%",	    "Self", "+/-Total",
					     "Total",	"+/-Calls", "Calls" };

const char *change_text(char buffer[COUNT_TEXT_BYTES + 1], struct change change)
{
	snprintf(buffer, COUNT_TEXT_BYTES + 1, "%s%s",
		 change_is_growth(change) ? "+"
		 : change_size(change)	  ? "-"
					  : "",
		 COUNT_TEXT(change_size(change)));
	return buffer;
}

const char *change_percent_text(char buffer[COUNT_TEXT_BYTES + 1], struct change change)
{
	double share = change_percent(change);
	int digits = 2;
	for (double shown = fabs(share); shown && shown < 0.01; shown *= 10)
		digits++;
	snprintf(buffer, COUNT_TEXT_BYTES + 1, share ? "%+.*f%%" : "%.*f%%", digits, share);
	return isinf(share) ? "new" : buffer;
}

static const char *cell(const struct compared *function, enum column column,
			char buffer[COUNT_TEXT_BYTES + 1])
{
	bool is_total = column == COLUMN_TOTAL_CHANGE || column == COLUMN_TOTAL;
	struct change change = is_total		       ? function->total
			       : column <= COLUMN_SELF ? function->self
						       : function->calls;
	if (is_total && function->lacks_total)
		return "-";
	if (column == COLUMN_SELF_PERCENT)
		return !function->as[BEFORE].name  ? "added"
		       : !function->as[AFTER].name ? "removed"
						   : change_percent_text(buffer, change);
	return column == COLUMN_SELF || column == COLUMN_TOTAL || column == COLUMN_CALLS
		       ? text_count(buffer, change.of[AFTER])
		       : change_text(buffer, change);
}

static void print_run(FILE *out, const struct run_facts *run, char letter)
{
	fprintf(out, "%c: ", letter);
	text_print(out, run->path);
	if (run->command) {
		fputs(": ", out);
		text_print(out, run->command);
	}
	fprintf(out, "\n   %s%s\n", run->totals, run->is_snapshot ? "; only snapshots" : "");
}

static void print_runs(FILE *out, const struct diff *diff)
{
	const struct comparison *comparison = &diff->comparison;
	for (int side = 0; side < SIDES; side++)
		print_run(out, &diff->runs[side], SIDE_LETTERS[side]);
	fprintf(out, "From A to B: %s instructions (%s), %s calls (%s)%s\n",
		CHANGE_TEXT(comparison->instructions),
		CHANGE_PERCENT_TEXT(comparison->instructions), CHANGE_TEXT(comparison->calls),
		CHANGE_PERCENT_TEXT(comparison->calls),
		diff->runs[BEFORE].has_lower_bounds || diff->runs[AFTER].has_lower_bounds
			? ", in what was counted"
			: "");
	vector_each(module, &comparison->modules) {
		if (!module_is_renamed(module))
			continue;
		text_print(out, module->names[AFTER]);
		fputs(" is taken for a new build of ", out);
		text_print(out, module->names[BEFORE]);
		fputs(", as they have the same functions.\n", out);
	}
}

static bool has_row(const struct diff *diff, const struct compared *function)
{
	return diff_shows(diff, function) &&
	       (compared_has_changed(function) || diff->study.symbols.all.count);
}

/** The last width is that of the names. */
static void measure(const struct diff *diff, size_t widths[COLUMNS + 1])
{
	char buffer[COUNT_TEXT_BYTES + 1];
	size_t count = 0;
	for (enum column i = 0; i <= COLUMNS; i++)
		widths[i] = strlen(i < COLUMNS ? titles[i] : "Function");
	vector_each(function, &diff->comparison.functions) {
		if (!has_row(diff, function) || (diff->study.limit && count++ >= diff->study.limit))
			continue;
		for (enum column i = 0; i < COLUMNS; i++)
			widths[i] = MAX(widths[i], strlen(cell(function, i, buffer)));
		size_t name = text_columns(compared_alias(function)->name);
		widths[COLUMNS] = MAX(widths[COLUMNS], MIN(name, USUAL_NAME_COLUMNS));
	}
}

/** Prints the titles for NULL. */
static void print_row(FILE *out, const struct compared *function, const size_t widths[COLUMNS + 1])
{
	char buffer[COUNT_TEXT_BYTES + 1];
	const char *name = function ? compared_alias(function)->name : "Function";
	for (enum column i = 0; i < COLUMNS; i++)
		fprintf(out, "%*s  ", (int)widths[i],
			function ? cell(function, i, buffer) : titles[i]);
	text_print(out, name);
	fprintf(out, "%*s  ", (int)(widths[COLUMNS] - MIN(widths[COLUMNS], text_columns(name))),
		"");
	text_print(out, function ? compared_alias(function)->module : "Module");
	putc('\n', out);
}

void diff_print_text(FILE *out, const struct diff *diff)
{
	size_t widths[COLUMNS + 1], count = 0, same = 0;
	print_runs(out, diff);
	measure(diff, widths);
	putc('\n', out);
	vector_each(function, &diff->comparison.functions) {
		if (!has_row(diff, function)) {
			same += diff_shows(diff, function);
			continue;
		}
		if (!count)
			print_row(out, NULL, widths);
		if (count++ < diff->study.limit || !diff->study.limit)
			print_row(out, function, widths);
	}
	print_rest(out, &diff->study, count, "changed function");
	if (same)
		fprintf(out, "%s%s function%s the same.\n",
			count ? "" : "No change: ", COUNT_TEXT(same), same == 1 ? " is" : "s are");
}
