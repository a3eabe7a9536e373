// A comparison as text, Markdown or JSON, and the gate's verdict in words.
#pragma once

#include "render/report/print.h"
#include "result/divergence.h"

enum column {
	COLUMN_SELF_CHANGE,
	COLUMN_SELF_PERCENT,
	COLUMN_SELF,
	COLUMN_TOTAL_CHANGE,
	COLUMN_TOTAL,
	COLUMN_INSTRUCTIONS_CHANGE, // unless the columns before are of instructions
	COLUMN_CALLS_CHANGE,
	COLUMN_CALLS,
	COLUMNS,
};

extern const char *const diff_titles[COLUMNS];

/** Returns what a row of the table has in @column, perhaps in @buffer. */
const char *diff_cell(const struct comparison *comparison, const struct compared *function,
		      enum column column, char buffer[COUNT_TEXT_BYTES + 1]);

bool diff_has_row(const struct diff *diff, const struct compared *function);

static inline bool diff_has_column(const struct comparison *comparison, enum column column)
{
	return column != COLUMN_INSTRUCTIONS_CHANGE ||
	       comparison->weights[AFTER] != WEIGHT_INSTRUCTIONS;
}

/** Sends the lines above the table, of the runs and their totals, to @lines. */
void diff_describe_runs(const struct diff *diff, const struct warning_sink *lines);

/** These write a change with its sign, such as "+1,200" and "+3.50%", and return @buffer. */
const char *change_text(char buffer[COUNT_TEXT_BYTES + 1], struct change change);
const char *change_percent_text(char buffer[COUNT_TEXT_BYTES + 1], struct change change);

#define CHANGE_TEXT(change) change_text((char[COUNT_TEXT_BYTES + 1]){ 0 }, change)
#define CHANGE_PERCENT_TEXT(change) change_percent_text((char[COUNT_TEXT_BYTES + 1]){ 0 }, change)

void diff_print_text(FILE *out, const struct display *display, const struct diff *diff);

void diff_print_markdown(FILE *out, const struct display *display, const struct diff *diff);
void diff_print_json(FILE *out, const struct diff *diff);

/** Sends how the gate has decided to the display's warnings. */
void diff_explain_verdict(const struct display *display, const struct diff *diff);

void divergence_print_text(FILE *out, const struct divergence *divergence);
void divergence_print_json(FILE *out, const struct divergence *divergence);
