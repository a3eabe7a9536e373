// The page, for those who have more than one summary to put on it.
#pragma once

#include "render/display.h"
#include "result/diff.h"

/** Returns the figures of a run as a new string, for html_print_diff(); or NULL without memory. */
char *html_figures(const struct summary *summary, const struct display *display);

/** Prints the page of two runs that have their `page_figures`; false without memory. */
bool html_print_diff(FILE *out, const struct diff *diff);
