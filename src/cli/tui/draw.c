// The layout of the view, from the title down to the keys.
#include "cli/tui/screen.h"

#include <curses.h>

#include "base/text.h"
#include "cli/tui/paint.h"

#define MAX_WAIT_LINES 5
#define MIN_LINES_FOR_TIME 12
#define MIN_TABLE_LINES 5
#define MAX_EDGE_LINES 8
#define OUTPUT_LINES 2
#define EVENT_LINES 4
#define MAX_EDGE_MODULE_COLUMNS 20
#define OUTPUT_TAIL_BYTES 16384

/** The rows that are still free. The lower panes take theirs from the bottom. */
struct area {
	int top, bottom;
};

static int height(const struct area *area)
{
	return area->bottom - area->top;
}

/** Takes @lines from the bottom if the table can spare them; returns the first one, or -1. */
static int take_lines(struct area *area, int lines)
{
	if (height(area) - lines < MIN_TABLE_LINES)
		return -1;
	return area->bottom -= lines;
}

/** Returns how many lines it took. */
static int draw_title(const struct screen *screen)
{
	const struct top *top = screen->top;
	const struct ending *ending = &screen->whole.completeness.ending;
	char outcome[128], state[256];
	if (top->is_live)
		run_outcome(&top->run, outcome, sizeof(outcome));
	else
		snprintf(outcome, sizeof(outcome), "%s%s%s",
			 screen->whole.origin.is_saved ? "saved profile" : "stored trace",
			 ending_is_failure(ending) ? ", " : "",
			 ending_is_failure(ending) ? ENDING_TEXT(ending) : "");
	const char *doing = screen->is_final ? outcome : top->is_live ? "running" : "reading";
	int width =
		snprintf(state, sizeof(state), " %s%s", screen->paused ? "PAUSED, " : "", doing);
	if (screen->is_final && screen->whole.seconds >= 0 && screen->whole.seconds < 1)
		width += snprintf(state + width, sizeof(state) - (size_t)width, ", %s %s",
				  TIME_TEXT((uint64_t)(screen->whole.seconds * NS_PER_SECOND)),
				  time_source(&screen->whole));
	else if (screen->whole.seconds >= 0)
		width += snprintf(state + width, sizeof(state) - (size_t)width, ", %.1f s %s",
				  screen->whole.seconds, time_source(&screen->whole));
	width = MIN(width + 1, COLS * 2 / 3);
	paint(0, 0, COLS - width, STYLE_TITLE, " ptsight top: %s", summary_title(&screen->whole));
	paint(0, COLS - width, width, STYLE_TITLE, "%s", state);

	char totals[TOTALS_BYTES], who[32] = "";
	if (screen->chosen.tids.count)
		snprintf(who, sizeof(who), ", thread %u", screen->chosen.tids.items[0]);
	if (screen->chosen.pids.count)
		snprintf(who, sizeof(who), ", process %u", screen->chosen.pids.items[0]);
	// What the user has asked for is partial too, but no cause for alarm.
	const unsigned unasked = OMISSION_SET(OMISSION_GAPS) | OMISSION_SET(OMISSION_UNTRACED) |
				 OMISSION_SET(OMISSION_OTHER);
	paint(1, 0, COLS,
	      completeness_set(&screen->whole.completeness) & unasked ? STYLE_WARNING : STYLE_PLAIN,
	      " %s%s: %s",
	      screen->shows_recent			 ? "Last interval"
	      : summary_has_lower_bounds(&screen->whole) ? "Partial run"
							 : "Whole run",
	      who, describe_totals(screen_summary(screen), totals, sizeof(totals)));
	if (!screen->whole.has_waits || LINES < MIN_LINES_FOR_TIME)
		return 2;
	paint(2, 0, COLS, STYLE_PLAIN, " %s",
	      describe_time(screen_summary(screen), totals, sizeof(totals)));
	return 3;
}

static void draw_keys(const struct screen *screen)
{
	bool runs = screen->top->is_live && !screen->top->finished;
	if (screen->prompt == PROMPT_SEARCH)
		paint(LINES - 1, 0, COLS, STYLE_TITLE, " Search: %s_", screen->search);
	else if (screen->prompt == PROMPT_INPUT)
		paint(LINES - 1, 0, COLS, STYLE_TITLE,
		      " Line for the program (Ctrl-D ends its input): %s_", screen->input);
	else
		paint(LINES - 1, 0, COLS, STYLE_TITLE,
		      " h help  q %s  a annotate  s sort: %s  b by  / %s%s  i interval  t threads  "
		      "w waits",
		      !runs			      ? "quit"
		      : screen->top->run.options.argv ? "end program"
						      : "detach",
		      sort_order_name(screen->whole.ranking.order),
		      *screen->search ? "search: " : "search", screen->search);
}

void scroll_to_cursor(struct scroll *scroll, size_t count, int lines)
{
	scroll->height = (size_t)MAX(lines, 1);
	scroll->cursor = MIN(scroll->cursor, count ? count - 1 : 0);
	scroll->first = MIN(scroll->first, MIN(scroll->cursor, count - MIN(count, scroll->height)));
	if (scroll->cursor >= scroll->first + scroll->height)
		scroll->first = scroll->cursor - scroll->height + 1;
}

static void draw_edges(const struct screen *screen, struct area area, bool callers)
{
	const struct summary *summary = screen_summary(screen);
	uint32_t function = screen->rows.items[screen->row_scroll.cursor].function;
	int x = callers ? 0 : COLS / 2, width = callers ? COLS / 2 - 1 : COLS - x;
	paint_rule(area.top++, x, width,
		   FORMATTED(" %s of %s", callers ? "Callers" : "Callees",
			     function_short_name(summary->modules, function)));

	int count = 0, digits = 0;
	vector_each(edge, &summary->edges.all) {
		if ((callers ? edge->callee : edge->caller) != function)
			continue;
		digits = MAX(digits, count_columns(edge->count, ""));
		if (count++ >= height(&area))
			continue;
		uint32_t other = callers ? edge->caller : edge->callee;
		int y = area.top + count - 1, room = width - digits - 3;
		int module = MIN(room / 3, MAX_EDGE_MODULE_COLUMNS);
		paint(y, x, width, STYLE_PLAIN, " %*s", digits, COUNT_TEXT(edge->count));
		paint_name(y, x + digits + 3, room - module, STYLE_PLAIN,
			   function_short_name(summary->modules, other));
		paint(y, x + width - module, module, STYLE_PLAIN, " %s",
		      function_module_name(summary->modules, other));
	}
	if (count > height(&area) && height(&area) > 1)
		paint(area.bottom - 1, x, width, STYLE_PLAIN, " %*s  %d more", digits, "...",
		      count - height(&area) + 1);
}

static void draw_watch(const struct summary *summary, int y, const struct watch_summary *watch)
{
	char line[1024];
	size_t used = (size_t)snprintf(line, sizeof(line), "%s hit%s", COUNT_TEXT(watch->hits),
				       plural(watch->hits));
	if (summary->seconds > 0)
		used += (size_t)snprintf(line + used, sizeof(line) - used, ", %s/s",
					 COUNT_TEXT(per_second(summary, watch->hits)));
	vector_each(caller, &watch->callers.all)
		if (used < sizeof(line))
			used += (size_t)snprintf(
				line + used, sizeof(line) - used, "%s %s %s",
				caller == watch->callers.all.items ? ", from" : ",",
				function_short_name(summary->modules, caller->caller),
				COUNT_TEXT(caller->count));
	paint(y, 0, COLS, watch->sites ? STYLE_PLAIN : STYLE_WARNING, " %s: %s", watch->text,
	      watch->sites ? line : "not found so far");
}

static void draw_watches(const struct screen *screen, struct area *area)
{
	const struct summary *summary = screen_summary(screen);
	int count = MIN((int)summary->watches.count, height(area) / 2);
	int y = count ? take_lines(area, count + 1) : -1;
	if (y < 0)
		return;
	paint_rule(y, 0, COLS, " Watches");
	for (int i = 0; i < count; i++)
		draw_watch(summary, y + 1 + i, &summary->watches.items[i]);
}

/** Shows a line of the program's as a terminal would, less its colours. */
static void draw_output_line(int y, char *line, const char *end)
{
	char *out = line;
	for (const char *at = line; at < end; at++) {
		if (*at == '\033' && at[1] == '[')
			at += 2 + strspn(at + 2, "0123456789;:?");
		else if (*at == '\r' && at + 1 < end)
			out = line;
		else if (*at != '\r')
			*out++ = (char)(*at == '\t' || !*at ? ' ' : *at);
	}
	paint(y, 0, COLS, STYLE_PLAIN, " %.*s", (int)(out - line), line);
}

/** Shows the end of the program's output, in the bottom @lines of @area, if there is any. */
static void draw_output(const struct screen *screen, struct area *area, int lines)
{
	char tail[OUTPUT_TAIL_BYTES];
	char *end = tail + console_tail(&screen->console, tail, sizeof(tail));
	bool fills = screen->page == PAGE_OUTPUT;
	int top = fills ? area->top : end > tail ? take_lines(area, lines + 1) : -1;
	if (top < 0)
		return;
	paint_rule(top, 0, COLS,
		   fills ? " Output (all of it is printed when the view closes)"
			 : " Output (o shows more)");
	end -= end > tail && end[-1] == '\n';
	int count = 1;
	for (const char *at = tail; at < end; at++)
		count += *at == '\n';
	for (int y = top + MIN(count, lines); y > top; y--) {
		char *newline = memrchr(tail, '\n', (size_t)(end - tail));
		draw_output_line(y, newline ? newline + 1 : tail, end);
		end = newline ? newline : tail;
	}
}

/** Likewise the latest events. */
static void draw_events(const struct screen *screen, struct area *area, int lines)
{
	const char *text = screen->events.text.items, *end = text + screen->events.text.count;
	bool fills = screen->page == PAGE_EVENTS;
	int top = fills ? area->top : end > text ? take_lines(area, lines + 1) : -1;
	if (top < 0)
		return;
	paint_rule(top, 0, COLS,
		   end > text ? FORMATTED(" Events: %s (e %s)", COUNT_TEXT(screen->event_count),
					  fills ? "returns" : "shows more")
			      : " No events so far; --args FUNCTION makes some");
	for (int y = top + (int)MIN(MIN(screen->event_count, MAX_SCREEN_EVENTS), (uint64_t)lines);
	     y > top && end > text; y--) {
		const char *newline = memrchr(text, '\n', (size_t)(--end - text));
		const char *line = newline ? newline + 1 : text;
		size_t indent = MIN(strspn(line, " "), (size_t)(end - line));
		paint(y, 0, COLS, STYLE_PLAIN, " %.*s", (int)(end - line - (ptrdiff_t)indent),
		      line + indent);
		end = line;
	}
}

/** Shows a message of up to two lines. */
static void draw_warning(const char *message, struct area *area)
{
	size_t length = strlen(message), first = (size_t)MAX(COLS - 2, 1);
	while (length > first && first > 1 && message[first] != ' ')
		first--;
	int y = take_lines(area, length > first ? 2 : 1);
	if (y >= 0)
		paint(y, 0, COLS, STYLE_WARNING, " %.*s", (int)first, message);
	if (y >= 0 && length > first)
		paint(y + 1, 0, COLS, STYLE_WARNING, "%s", message + first);
}

/** Draws the waits from the one at @first on, under a rule. @cursor is the one to mark. */
static void draw_waits(const struct screen *screen, struct area area, size_t first, size_t cursor)
{
	const struct summary *summary = screen_summary(screen);
	const struct display *display = &screen->top->session.display;
	char line[WAIT_LINE_BYTES], title[256];
	const char *stall = describe_stall(summary, line, sizeof(line));
	snprintf(title, sizeof(title), " %.200s (w %s)", stall ?: "Waiting",
		 screen->page == PAGE_WAITS ? "returns" : "shows all");
	paint_rule(area.top++, 0, COLS, title);
	paint(area.top++, 0, COLS, stall ? STYLE_WARNING : STYLE_STRONG, "%s",
	      summary->waits.rows.count ? describe_wait(display, summary, NULL, line)
	      : summary->has_waits	? "  No thread has waited."
					: "  The trace does not tell of waits.");
	for (size_t i = first; i < summary->waits.rows.count && area.top < area.bottom; i++) {
		const struct wait_row *row = &summary->waits.rows.items[i];
		if (screen->page == PAGE_WAITS ? wait_passes_filters(display, summary, row)
					       : wait_is_shown(display, summary, row))
			paint(area.top++, 0, COLS, i == cursor ? STYLE_SELECTED : STYLE_PLAIN, "%s",
			      describe_wait(display, summary, row, line));
	}
}

static void draw_waits_page(struct screen *screen, struct area area)
{
	struct scroll *scroll = &screen->wait_scroll;
	scroll_to_cursor(scroll, screen_summary(screen)->waits.rows.count, height(&area) - 2);
	draw_waits(screen, area, scroll->first, scroll->cursor);
}

/** Shows the longest waits at the top of @area, if the program mostly waits. */
static void draw_longest_waits(const struct screen *screen, struct area *area)
{
	const struct summary *summary = screen_summary(screen);
	int lines = 0;
	if (!summary_mostly_waits(summary))
		return;
	vector_each(row, &summary->waits.rows)
		lines += wait_is_shown(&screen->top->session.display, summary, row);
	lines = MIN(MIN(lines, MAX_WAIT_LINES) + 2, height(area) - MIN_TABLE_LINES);
	if (lines <= 2)
		return;
	draw_waits(screen, (struct area){ area->top, area->top + lines }, 0, SIZE_MAX);
	area->top += lines;
}

static void draw_functions(struct screen *screen, struct area area)
{
	if (screen->warnings.count)
		draw_warning(*vector_last(&screen->warnings), &area);
	if (screen->watch_problem.code)
		draw_warning(screen->watch_problem.message, &area);
	draw_longest_waits(screen, &area);
	draw_watches(screen, &area);
	draw_output(screen, &area, OUTPUT_LINES);
	draw_events(screen, &area, EVENT_LINES);

	struct area edges = { .bottom = area.bottom };
	edges.top = take_lines(&area, MAX(MIN(height(&area) / 3, MAX_EDGE_LINES), 2));
	screen_draw_table(screen, area.top, area.bottom);
	if (edges.top >= 0 && screen->rows.count) {
		draw_edges(screen, edges, true);
		draw_edges(screen, edges, false);
	}
}

static void draw_threads(struct screen *screen, struct area area)
{
	const struct thread_lines *lines = &screen->threads;
	struct scroll *scroll = &screen->thread_scroll;
	char figures[256];
	if (!lines->all.count)
		return;
	paint(area.top++, 0, COLS, STYLE_HEADING, "%sName (Enter shows its functions)",
	      describe_thread_line(lines, NULL, figures, sizeof(figures)));
	scroll_to_cursor(scroll, lines->all.count, height(&area));
	for (size_t i = scroll->first; i < lines->all.count && area.top < area.bottom; i++) {
		const struct thread_line *line = &lines->all.items[i];
		paint(area.top++, 0, COLS, i == scroll->cursor ? STYLE_SELECTED : STYLE_PLAIN,
		      "%s%s", describe_thread_line(lines, line, figures, sizeof(figures)),
		      line->thread ? line->thread->name : "");
	}
}

static void draw_code(struct screen *screen, struct area area)
{
	const struct listing *listing = &screen->listing;
	struct scroll *scroll = &screen->code_scroll;
	paint_rule(area.top++, 0, COLS,
		   FORMATTED(" %s, in all threads and the whole run (a returns)",
			     function_short_name(screen->whole.modules, screen->annotated)));
	paint(area.top++, 0, COLS, STYLE_HEADING, " %s",
	      listing->lines.count ? listing->heading : "Its code is not at hand.");
	scroll_to_cursor(scroll, listing->lines.count, height(&area));
	for (size_t i = scroll->first; i < listing->lines.count && area.top < area.bottom; i++) {
		const struct listing_line *line = &listing->lines.items[i];
		paint(area.top++, 0, COLS,
		      i == scroll->cursor ? STYLE_SELECTED
		      : line->is_source	  ? STYLE_STRONG
					  : STYLE_PLAIN,
		      " %s", line->text);
	}
}

static void draw_help(const struct screen *screen, struct area area)
{
	static const char *const keys[][2] = {
		{ "Up Down PgUp PgDn", "Select a function (also j, k, Home and End)" },
		{ "Left Right", "Go to its busiest caller or callee" },
		{ "a Enter", "Annotate: its source and instructions, with counts and time" },
		{ "n", "Its full name" },
		{ "s", "Sort by self, total, calls or name" },
		{ "b", "Rank by CPU time, by that and waiting, or by instructions" },
		{ "/", "Search functions and modules; Esc shows all again" },
		{ "i", "Figures of the last interval, or of the whole run" },
		{ "p Space", "Pause the view; the program runs on, and is counted" },
		{ "t", "Threads and processes; Enter picks one" },
		{ "w", "Where the program waits, and on which locks" },
		{ "o", "The program's output" },
		{ "e", "The latest events, of --args and of tracepoints" },
		{ ">", "Type a line for the program" },
		{ "d", "Detach: close the view, and let the program finish" },
		{ "q Ctrl-C", "Quit; a program that top started gets SIGINT" },
	};
	paint_rule(area.top++, 0, COLS, " Help (any key returns)");
	for (size_t i = 0; i < ARRAY_SIZE(keys) && area.top < area.bottom; i++) {
		paint(area.top, 0, 20, STYLE_STRONG, " %s", keys[i][0]);
		paint(area.top++, 20, COLS, STYLE_PLAIN, "%s", keys[i][1]);
	}
	if (height(&area) < 4)
		return;
	paint(area.top + 1, 0, COLS, STYLE_PLAIN,
	      " Self is a function's own share of all %s; Total adds its callees.",
	      weight_words(screen->whole.weight));
	paint(area.top + 2, 0, COLS, STYLE_PLAIN, " %s",
	      summary_is_sampled(&screen->whole)
		      ? "Figures count only what lies within the samples."
	      : screen->whole.setup.is_ordered
		      ? "Counts are exact, and CPU time is sampled. Calls/s is with the recorder's "
			"cost."
		      : "Counts are exact for all that is decoded.");
	if (screen->top->is_live)
		paint(area.top + 3, 0, COLS, STYLE_PLAIN, " ptsight is %s.",
		      recorder_choice(screen->top->run.recorder));
}

void screen_draw(struct screen *screen)
{
	erase();
	struct area area = { draw_title(screen), LINES - 1 };
	if (screen->page == PAGE_FUNCTIONS)
		draw_functions(screen, area);
	else if (screen->page == PAGE_THREADS)
		draw_threads(screen, area);
	else if (screen->page == PAGE_WAITS)
		draw_waits_page(screen, area);
	else if (screen->page == PAGE_CODE)
		draw_code(screen, area);
	else if (screen->page == PAGE_NAME)
		screen_draw_name(screen, area.top, area.bottom);
	else if (screen->page == PAGE_OUTPUT)
		draw_output(screen, &area, height(&area) - 1);
	else if (screen->page == PAGE_EVENTS)
		draw_events(screen, &area, height(&area) - 1);
	else
		draw_help(screen, area);
	draw_keys(screen);
}
