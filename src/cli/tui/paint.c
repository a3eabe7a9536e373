// Text and rules through ncurses.
#include "cli/tui/paint.h"

#include <curses.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/text.h"
#include "symbol/short_name.h"

#define MAX_COLUMNS 1000

enum {
	PAIR_HEADING = 1,
	PAIR_WARNING
};

void paint_init(void)
{
	const char *no_colour = getenv("NO_COLOR");
	if ((no_colour && *no_colour) || !has_colors() || start_color() == ERR ||
	    use_default_colors() == ERR)
		return;
	init_pair(PAIR_HEADING, COLOR_CYAN, -1);
	init_pair(PAIR_WARNING, COLOR_YELLOW, -1);
}

static void use_style(enum style style)
{
	static const struct {
		attr_t attributes;
		short pair;
	} styles[] = {
		[STYLE_PLAIN] = { A_NORMAL, 0 },
		[STYLE_TITLE] = { A_REVERSE, PAIR_HEADING },
		[STYLE_HEADING] = { A_BOLD, PAIR_HEADING },
		[STYLE_STRONG] = { A_BOLD, 0 },
		[STYLE_SELECTED] = { A_REVERSE, 0 },
		[STYLE_WARNING] = { A_BOLD, PAIR_WARNING },
	};
	attr_set(styles[style].attributes, COLOR_PAIRS > 0 ? styles[style].pair : 0, NULL);
}

void paint(int y, int x, int width, enum style style, const char *format, ...)
{
	char text[4 * MAX_COLUMNS], fitted[4 * MAX_COLUMNS + 1];
	width = MIN(MIN(width, COLS - x), MAX_COLUMNS);
	if (y < 0 || y >= LINES || width <= 0)
		return;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	use_style(style);
	mvaddstr(y, x, text_fit(fitted, sizeof(fitted), text, (size_t)width));
}

void paint_rule(int y, int x, int width, const char *title)
{
	int used = MIN((int)text_columns(title) + 1, width);
	paint(y, x, used, STYLE_HEADING, "%s", title);
	use_style(STYLE_PLAIN);
	mvhline(y, x + used, ACS_HLINE, width - used);
}

void paint_name(int y, int x, int width, enum style style, const char *name)
{
	char fitted[4 * MAX_COLUMNS + 1];
	width = MIN(MIN(width, COLS - x), MAX_COLUMNS);
	if (y < 0 || y >= LINES || width <= 0)
		return;
	use_style(style);
	mvaddstr(y, x, name_fit(fitted, sizeof(fitted), name, (size_t)width));
}
