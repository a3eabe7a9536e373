// The view's table of functions. It has as many columns as the terminal has room for.
#include "cli/tui/screen.h"

#include <curses.h>

#include "base/saturate.h"
#include "cli/tui/paint.h"

#define NARROW_COLUMNS 90 // below which names need the room of the rate
#define WIDE_COLUMNS 110  // room for the instruction counts
#define WIDEST_COLUMNS 130
#define MAX_MODULE_COLUMNS 24

enum column {
	COLUMN_SELF,
	COLUMN_TOTAL,
	COLUMN_SELF_TIME,
	COLUMN_TOTAL_TIME,
	COLUMN_MEDIAN,
	COLUMN_P99,
	COLUMN_KERNEL,
	COLUMN_CALLS,
	COLUMN_CALL_RATE,
	COLUMN_SELF_INSTRUCTIONS,
	COLUMN_TOTAL_INSTRUCTIONS,
	COLUMN_RATE,
	COLUMN_CYCLES,
	COLUMN_IPC,
	COLUMNS,
};

static const char *const titles[COLUMNS] = { "Self",	"Total",      "Self time",   "Total time",
					     "Median",	"P99",	      "Kernel",	     "Calls",
					     "Calls/s", "Self insns", "Total insns", "Insn/ns",
					     "Cycles",	"IPC" };

uint64_t per_second(const struct summary *summary, uint64_t count)
{
	return summary->seconds > 0 ? saturate_u64((double)count / summary->seconds + 0.5) : 0;
}

/** Returns the width of a column, or 0 if it is left out. */
static int width_of(const struct summary *summary, enum column column)
{
	bool is_wide = COLS >= WIDE_COLUMNS, is_timed = summary->weight == WEIGHT_CALL_TIME;
	bool has_room = COLS >= (weight_is_time(summary) ? WIDEST_COLUMNS : WIDE_COLUMNS);
	int least = (int)MAX(strlen(titles[column]), TIME_COLUMNS);
	switch (column) {
	case COLUMN_SELF_TIME:
		return is_timed || (weight_is_time(summary) && is_wide) ? least : 0;
	case COLUMN_TOTAL_TIME:
		return is_timed ? least : 0;
	case COLUMN_MEDIAN:
	case COLUMN_P99:
		return is_timed && is_wide && summary->call_times.all.count ? least : 0;
	case COLUMN_KERNEL:
		return weight_is_sampled(summary) && is_wide ? least : 0;
	case COLUMN_CALLS:
		return count_columns(summary->calls, " Calls");
	case COLUMN_CALL_RATE:
		return is_timed && !is_wide
			       ? 0
			       : count_columns(per_second(summary, summary->calls), "Calls/s");
	case COLUMN_SELF_INSTRUCTIONS:
		return (is_timed ? has_room : is_wide)
			       ? count_columns(summary->instructions, "Total insns")
			       : 0;
	case COLUMN_TOTAL_INSTRUCTIONS:
		return has_room && !is_timed ? count_columns(summary->instructions, "Total insns")
					     : 0;
	case COLUMN_RATE:
		return weight_is_sampled(summary) && COLS >= NARROW_COLUMNS ? least : 0;
	case COLUMN_CYCLES:
		return summary->facts.has_cycles && is_wide
			       ? count_columns(summary->spent[SPENT_CYCLES], "Cycles")
			       : 0;
	case COLUMN_IPC:
		return summary->facts.has_cycles ? 5 : 0;
	default:
		return least;
	}
}

static const char *cell(const struct summary *summary, const struct row *row, enum column column,
			char buffer[COUNT_TEXT_BYTES])
{
	bool is_sampled = summary_is_sampled(summary);
	const struct call_times *times = call_times_find(&summary->call_times, row->function);
	switch (column) {
	case COLUMN_SELF:
		return share_text(buffer, summary, row_weight(summary, row));
	case COLUMN_TOTAL:
		return is_sampled ? "-"
				  : share_text(buffer, summary, row_total_weight(summary, row));
	case COLUMN_SELF_TIME:
		return weight_text(buffer, summary, row_weight(summary, row));
	case COLUMN_TOTAL_TIME:
		return weight_text(buffer, summary, row_total_weight(summary, row));
	case COLUMN_MEDIAN:
	case COLUMN_P99:
		return times ? time_text(buffer,
					 column == COLUMN_P99 ? times->p99_ns : times->median_ns)
			     : "-";
	case COLUMN_KERNEL:
		return some_time_text(buffer, row->self_time.kernel_ns);
	case COLUMN_CALLS:
		return row_knows_calls(summary, row) ? text_count(buffer, row->calls) : "-";
	case COLUMN_CALL_RATE:
		return summary->seconds > 0 && !is_sampled
			       ? text_count(buffer, per_second(summary, row->calls))
			       : "-";
	case COLUMN_SELF_INSTRUCTIONS:
		return knows_instructions(summary, row->self) ? text_count(buffer, row->self) : "-";
	case COLUMN_TOTAL_INSTRUCTIONS:
		return is_sampled ? "-" : text_count(buffer, row->total);
	case COLUMN_RATE:
		return rate_text(buffer, row);
	case COLUMN_CYCLES:
		return text_count(buffer, row->self_spent[SPENT_CYCLES]);
	default:
		return ipc_text(buffer, row);
	}
}

static const char *weight_label(const struct summary *summary)
{
	switch (summary->weight) {
	case WEIGHT_INSTRUCTIONS:
		return summary_is_sampled(summary) ? "sampled insns"
		       : summary->has_cpu_time && !summary->ranking.measure
			       ? "insns: too few time samples"
			       : "insns";
	case WEIGHT_CYCLES:
		return summary_is_sampled(summary) ? "sampled cycles" : "cycles";
	case WEIGHT_BRANCHES:
		return "sampled branches";
	case WEIGHT_CPU_TIME:
		return "CPU, sampled";
	case WEIGHT_WALL_TIME:
		return "CPU + waiting";
	case WEIGHT_CALL_TIME:
		break;
	}
	return "time";
}

/** Draws the line of @row, or the titles for NULL. */
static void draw_line(int y, enum style style, const struct summary *summary, const struct row *row)
{
	char figures[COLUMNS * (COUNT_TEXT_BYTES + 2)], buffer[COUNT_TEXT_BYTES], title[64];
	int used = 0;
	for (enum column column = 0; column < COLUMNS; column++)
		if (width_of(summary, column))
			used += sprintf(figures + used, column ? "%*s  " : "%*s ",
					width_of(summary, column),
					row ? cell(summary, row, column, buffer) : titles[column]);
	snprintf(title, sizeof(title), "Function (%% of %s)", weight_label(summary));
	int module = MAX(MIN((COLS - used) / 3, MAX_MODULE_COLUMNS), 0);
	// What the shares are of matters more than the title of the modules.
	if (!row && used + (int)strlen(title) > COLS - module)
		module = 0;
	paint(y, 0, used, style, "%s", figures);
	paint_name(y, used, COLS - module - used, style,
		   row ? function_short_name(summary->modules, row->function) : title);
	if (module)
		paint(y, COLS - module, module, style, " %s",
		      row ? function_module_name(summary->modules, row->function) : "Module");
}

void screen_draw_name(const struct screen *screen, int top, int bottom)
{
	const struct modules *modules = screen->whole.modules;
	if (!screen->rows.count)
		return;
	uint32_t function = screen->rows.items[screen->row_scroll.cursor].function;
	paint_rule(top++, 0, COLS,
		   FORMATTED(" In %s (n returns)", function_module_name(modules, function)));
	for (const char *rest = function_name(modules, function); *rest && top < bottom; top++) {
		size_t length = strnlen(rest, (size_t)MAX(COLS, 1));
		while (length > 1 && (rest[length] & 0xc0) == 0x80) // within a character
			length--;
		paint(top, 0, COLS, STYLE_PLAIN, "%.*s", (int)length, rest);
		rest += length;
	}
}

void screen_draw_table(struct screen *screen, int top, int bottom)
{
	const struct summary *summary = screen_summary(screen);
	struct scroll *scroll = &screen->row_scroll;
	draw_line(top++, STYLE_HEADING, summary, NULL);
	scroll_to_cursor(scroll, screen->rows.count, bottom - top);
	for (size_t i = scroll->first; i < screen->rows.count && top < bottom; i++)
		draw_line(top++, i == scroll->cursor ? STYLE_SELECTED : STYLE_PLAIN, summary,
			  &screen->rows.items[i]);
	if (!screen->rows.count)
		paint(top, 0, COLS, STYLE_PLAIN, "  %s",
		      *screen->search ? "No function matches the search." : "Nothing ran.");
}
