// The comparison as GitHub's Markdown, for a pull request.
#include "render/diff/view.h"

#define NAME_COLUMNS 100

/** In code, nothing is a mention, a link or a tag. A table's cell may not have a bar even there. */
static void print_code(FILE *out, const char *text)
{
	char safe[4 * NAME_COLUMNS + 1];
	text_fit(safe, sizeof(safe), text, NAME_COLUMNS);
	putc('`', out);
	for (const char *at = *trim_spaces(safe) ? trim_spaces(safe) : "?"; *at; at++) {
		if (*at == '|')
			putc('\\', out);
		putc(*at == '`' ? '\'' : *at, out);
	}
	putc('`', out);
}

/** Four spaces make a block of code, which no text can end. */
static void print_indented(void *out, const char *line)
{
	print_line(out, "    %s", line);
}

/** Prints the titles for NULL. */
static void print_row(FILE *out, const struct comparison *comparison,
		      const struct compared *function)
{
	char buffer[COUNT_TEXT_BYTES + 1];
	fputs("| ", out);
	if (function) {
		print_code(out, compared_short_name(function));
		fputs(" | ", out);
		print_code(out, compared_alias(function)->module);
	} else {
		fputs("Function | Module", out);
	}
	for (enum column i = 0; i < COLUMNS; i++)
		if (diff_has_column(comparison, i))
			fprintf(out, " | %s",
				function ? diff_cell(comparison, function, i, buffer)
					 : diff_titles[i]);
	fputs(" |\n", out);
}

static void print_titles(FILE *out, const struct comparison *comparison)
{
	print_row(out, comparison, NULL);
	fputs("|---|---|", out);
	for (enum column i = 0; i < COLUMNS; i++)
		fputs(diff_has_column(comparison, i) ? "--:|" : "", out);
	putc('\n', out);
}

void diff_print_markdown(FILE *out, const struct display *display, const struct diff *diff)
{
	static const char *const verdicts[] = { ": the gate passed", ": the gate FAILED",
						": the gate cannot decide" };
	const struct comparison *comparison = &diff->comparison;
	struct display indented = *display;
	indented.warnings = &(struct warning_sink){ print_indented, out };
	bool is_gated = gate_is_set(&diff->gate);
	fprintf(out, "### Instructions %s%s\n\n", CHANGE_PERCENT_TEXT(comparison->instructions),
		is_gated ? verdicts[diff->gate.verdict] : "");
	diff_describe_runs(diff, indented.warnings);
	if (is_gated)
		diff_explain_verdict(&indented, diff);
	putc('\n', out);

	size_t count = 0;
	vector_each(function, &comparison->functions) {
		if (!diff_has_row(diff, function))
			continue;
		if (!count)
			print_titles(out, comparison);
		if (display_has_room(display, count++))
			print_row(out, comparison, function);
	}
	if (!count)
		fputs("No function has changed.\n", out);
	else if (!display_has_room(display, count - 1))
		fprintf(out, "\nThese are the first %s of %s changed functions.\n",
			COUNT_TEXT(display->limit), COUNT_TEXT(count));
}
