// Putting text on the screen, safely: whatever it holds, it stays inside its box.
#pragma once

#include <stddef.h>

#include "base/macros.h"

enum style {
	STYLE_PLAIN,
	STYLE_TITLE,
	STYLE_HEADING,
	STYLE_STRONG,
	STYLE_SELECTED,
	STYLE_WARNING,
};

/** Sets up the styles, once ncurses has started. */
void paint_init(void);

/** Fills @width columns of row @y from @x on with the text, cut or padded to fit. */
PRINTF(5) void paint(int y, int x, int width, enum style style, const char *format, ...);

/** Draws a rule that starts with @title. */
void paint_rule(int y, int x, int width, const char *title);

/** As paint(), for the name of a function, whose outer scopes give way first. */
void paint_name(int y, int x, int width, enum style style, const char *name);
