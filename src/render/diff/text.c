// The comparison as plain text.
#include <ctype.h>
#include <math.h>

#include "render/diff/view.h"

#define MAX_NAME_BYTES 1024
#define USUAL_NAME_COLUMNS 40 // longer names push the module along

const char *const diff_titles[COLUMNS] = { "+/-Self",  "%",	"Self",
					   "+/-Total", "Total", "+/-Instructions",
					   "+/-Calls", "Calls" };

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

static bool is_by_time(const struct comparison *comparison)
{
	return comparison->weights[AFTER] >= WEIGHT_CPU_TIME;
}

static const char *weight_change_text(char buffer[COUNT_TEXT_BYTES + 1],
				      const struct comparison *comparison, struct change change)
{
	if (!is_by_time(comparison) || !change_size(change))
		return change_text(buffer, change);
	snprintf(buffer, COUNT_TEXT_BYTES + 1, "%c%s", change_is_growth(change) ? '+' : '-',
		 TIME_TEXT(change_size(change)));
	return buffer;
}

static const char *weight_percent_text(char buffer[COUNT_TEXT_BYTES + 1],
				       const struct comparison *comparison, struct change change)
{
	double share = change_percent(change);
	if (!comparison->is_sampled)
		return change_percent_text(buffer, change);
	snprintf(buffer, COUNT_TEXT_BYTES + 1, "%+.0f%%", share);
	return change.of[BEFORE] && change.of[AFTER] ? buffer : "-";
}

const char *diff_cell(const struct comparison *comparison, const struct compared *function,
		      enum column column, char buffer[COUNT_TEXT_BYTES + 1])
{
	bool is_total = column == COLUMN_TOTAL_CHANGE || column == COLUMN_TOTAL;
	struct change weight = is_total ? function->total_weight : function->self_weight;
	if (is_total && function->lacks_total)
		return "-";
	switch (column) {
	case COLUMN_SELF_PERCENT:
		return !function->as[BEFORE].name ? "added"
		       : !function->as[AFTER].name
			       ? "removed"
			       : weight_percent_text(buffer, comparison, weight);
	case COLUMN_SELF:
	case COLUMN_TOTAL:
		return (is_by_time(comparison) ? some_time_text : text_count)(buffer,
									      weight.of[AFTER]);
	case COLUMN_INSTRUCTIONS_CHANGE:
		return change_text(buffer, function->self);
	case COLUMN_CALLS_CHANGE:
		return change_text(buffer, function->calls);
	case COLUMN_CALLS:
		return text_count(buffer, function->calls.of[AFTER]);
	default:
		return weight_change_text(buffer, comparison, weight);
	}
}

static void send_indented(void *lines, const char *line)
{
	send_warning(lines, "   %c%s.", toupper((unsigned char)*line), line + 1);
}

static void describe_run(const struct run_facts *run, char letter, const struct warning_sink *lines)
{
	send_warning(lines, "%c: %s%s%s", letter, run->path, run->command ? ": " : "",
		     run->command ?: "");
	send_warning(lines, "   %s", run->totals);
	const struct warning_sink warnings = { send_indented, (void *)lines };
	completeness_explain_omissions(&run->completeness, ALL_OMISSIONS & ~LOSSY_OMISSIONS,
				       &warnings);
	completeness_explain_ending(&run->completeness, true, &warnings);
}

void diff_describe_runs(const struct diff *diff, const struct warning_sink *lines)
{
	const struct comparison *comparison = &diff->comparison;
	for (int side = 0; side < SIDES; side++)
		describe_run(&diff->runs[side], SIDE_LETTERS[side], lines);
	send_warning(lines, "From A to B: %s instructions (%s), %s calls (%s)%s",
		     CHANGE_TEXT(comparison->instructions),
		     CHANGE_PERCENT_TEXT(comparison->instructions), CHANGE_TEXT(comparison->calls),
		     CHANGE_PERCENT_TEXT(comparison->calls),
		     run_has_lower_bounds(&diff->runs[BEFORE]) ||
				     run_has_lower_bounds(&diff->runs[AFTER])
			     ? ", in what was counted"
			     : "");
	char change[COUNT_TEXT_BYTES + 1], share[COUNT_TEXT_BYTES + 1];
	if (comparison->weights[AFTER] != WEIGHT_INSTRUCTIONS)
		send_warning(lines,
			     "Self and Total are %s%s: %s (%s) in all. --by instructions is exact.",
			     weight_words(comparison->weights[AFTER]),
			     comparison->is_sampled ? ", sampled" : "",
			     weight_change_text(change, comparison, comparison->weight),
			     weight_percent_text(share, comparison, comparison->weight));
	vector_each(module, &comparison->modules)
		if (module_is_renamed(module))
			send_warning(lines,
				     "%s is taken for a new build of %s, as they have the same "
				     "functions.",
				     module->names[AFTER], module->names[BEFORE]);
}

static void print_plainly(void *out, const char *line)
{
	print_line(out, "%s", line);
}

bool diff_has_row(const struct diff *diff, const struct compared *function)
{
	return diff_shows(diff, function) &&
	       (compared_has_changed(function) ||
		compared_weight_has_changed(&diff->comparison, function) ||
		diff->symbols.all.count);
}

/** The last width is that of the names. */
static void measure(const struct diff *diff, uint64_t limit, size_t widths[COLUMNS + 1])
{
	char buffer[COUNT_TEXT_BYTES + 1];
	size_t count = 0;
	for (enum column i = 0; i <= COLUMNS; i++)
		widths[i] = strlen(i < COLUMNS ? diff_titles[i] : "Function");
	vector_each(function, &diff->comparison.functions) {
		if (!diff_has_row(diff, function) || (limit && count++ >= limit))
			continue;
		for (enum column i = 0; i < COLUMNS; i++)
			widths[i] = MAX(widths[i],
					strlen(diff_cell(&diff->comparison, function, i, buffer)));
		size_t name = text_columns(compared_short_name(function));
		widths[COLUMNS] = MAX(widths[COLUMNS], MIN(name, USUAL_NAME_COLUMNS));
	}
}

/** Prints the titles for NULL. */
static void print_row(FILE *out, const struct comparison *comparison,
		      const struct compared *function, const size_t widths[COLUMNS + 1])
{
	char buffer[COUNT_TEXT_BYTES + 1];
	const char *name = function ? compared_short_name(function) : "Function";
	for (enum column i = 0; i < COLUMNS; i++)
		if (diff_has_column(comparison, i))
			fprintf(out, "%*s  ", (int)widths[i],
				function ? diff_cell(comparison, function, i, buffer)
					 : diff_titles[i]);
	print_line(out, "%s%*s  %s", name,
		   (int)(widths[COLUMNS] - MIN(widths[COLUMNS], text_columns(name))), "",
		   function ? compared_alias(function)->module : "Module");
}

void diff_print_text(FILE *out, const struct display *display, const struct diff *diff)
{
	size_t widths[COLUMNS + 1], count = 0, same = 0;
	diff_describe_runs(diff, &(struct warning_sink){ print_plainly, out });
	measure(diff, display->limit, widths);
	putc('\n', out);
	vector_each(function, &diff->comparison.functions) {
		if (!diff_has_row(diff, function)) {
			same += diff_shows(diff, function);
			continue;
		}
		if (!count)
			print_row(out, &diff->comparison, NULL, widths);
		if (display_has_room(display, count++))
			print_row(out, &diff->comparison, function, widths);
	}
	print_rest(out, display, count, "changed function");
	if (same)
		fprintf(out, "%s%s function%s the same%s.\n",
			count ? "" : "No change: ", COUNT_TEXT(same), same == 1 ? " is" : "s are",
			diff->comparison.is_sampled ? ", as far as samples tell" : "");
}

static void explain_check(const struct display *display, const struct check *check)
{
	static const char *const verdicts[] = { "passed", "FAILED", "undecided" };
	static const char *const subjects[] = {
		[CHECK_RUN] = "instructions",
		[CHECK_MODULE] = "instructions in ",
		[CHECK_TOTAL] = "total instructions of ",
		[CHECK_FUNCTION] = "self instructions of ",
	};
	send_warning(display->warnings,
		     "%s: %s%.*s went from %s to %s (%s), and the limit is +%g%%",
		     verdicts[check->verdict], subjects[check->kind], MAX_NAME_BYTES,
		     check->name ? check->name : "", COUNT_TEXT(check->instructions.of[BEFORE]),
		     COUNT_TEXT(check->instructions.of[AFTER]),
		     CHANGE_PERCENT_TEXT(check->instructions), check->limit);
}

void diff_explain_verdict(const struct display *display, const struct diff *diff)
{
	const struct gate *gate = &diff->gate;
	uint64_t functions = 0, limit = display->limit;
	vector_each(check, &gate->checks)
		if (check->kind != CHECK_FUNCTION || functions++ < limit || !limit)
			explain_check(display, check);
	if (limit && functions > limit)
		send_warning(display->warnings,
			     "%s more function%s did not pass; --limit 0 shows all",
			     COUNT_TEXT(functions - limit), plural(functions - limit));
	if (gate->verdict == VERDICT_UNKNOWN)
		send_warning(display->warnings, "the gate cannot decide, as %s",
			     gate->doubt.message);
	else if (gate->function_limit >= 0 && !functions)
		send_warning(display->warnings,
			     "passed: no function that counts has grown by more than %g%%",
			     gate->function_limit);
}
