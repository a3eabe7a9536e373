// The state of top's full-screen view.
#pragma once

#include "cli/top.h"
#include "cli/tui/console.h"
#include "render/listing.h"

#define LINE_EDIT_BYTES 256
#define MAX_SCREEN_EVENTS 200

enum page {
	PAGE_FUNCTIONS,
	PAGE_THREADS,
	PAGE_WAITS,
	PAGE_OUTPUT,
	PAGE_EVENTS,
	PAGE_CODE,
	PAGE_NAME,
	PAGE_HELP
};
enum prompt {
	PROMPT_NONE,
	PROMPT_SEARCH,
	PROMPT_INPUT
};
enum leaving {
	STAYING,
	QUITTING,
	DETACHING
};

/** A place in a list that is longer than its window. */
struct scroll {
	size_t cursor, first;
	size_t height; // as last drawn
};

struct screen {
	struct top *top;
	struct console console;

	struct selection chosen; // on the threads page; it replaces the options' selection
	struct summary everything, whole, previous, recent;

	uint64_t refreshed_ns;
	size_t shortened_rows; // how many there were when their short names were made
	bool is_final;	       // the figures are those of the finished trace

	VECTOR(struct row) rows; // filtered
	struct thread_lines threads;
	struct output events; // a line for each of the latest, as of the last refresh
	uint64_t event_count;
	struct listing listing; // of `annotated`
	uint32_t annotated;
	struct scroll row_scroll, thread_scroll, code_scroll, wait_scroll;
	uint32_t selected; // the function that the cursor follows, or FUNCTION_NONE for the first

	enum page page;
	bool shows_recent, paused;
	enum prompt prompt;
	char search[LINE_EDIT_BYTES], input[LINE_EDIT_BYTES];
	enum leaving leaving;

	VECTOR(char *) warnings;
	struct ptsight_error watch_problem;
	size_t watched_modules; // how many there were when that was found
};

/** Returns the figures that the user has asked to see. */
static inline const struct summary *screen_summary(const struct screen *screen)
{
	return screen->shows_recent ? &screen->recent : &screen->whole;
}

// figures.c

/** Takes new figures from the profile. */
void screen_refresh(struct screen *screen);

/** Lists the rows again, after a change of the search, the order or the figures shown. */
void screen_list_rows(struct screen *screen);

/** Ranks the figures at hand by @ranking from now on. */
void screen_rank(struct screen *screen, struct ranking ranking);

/** Shows only the thread or process of @line from now on. */
void screen_choose(struct screen *screen, const struct thread_line *line);

/** Opens the code of the selected function, at its hottest instruction. */
void screen_annotate(struct screen *screen);

void screen_fini(struct screen *screen);

// draw.c
void screen_draw(struct screen *screen);

/** Brings the cursor into a window of @lines. */
void scroll_to_cursor(struct scroll *scroll, size_t count, int lines);

// table.c

/** Draws the table of functions in the lines from @top to before @bottom. */
void screen_draw_table(struct screen *screen, int top, int bottom);

/** Likewise the full name of the selected function. */
void screen_draw_name(const struct screen *screen, int top, int bottom);

/** Returns how often @count is in a second of @summary. */
uint64_t per_second(const struct summary *summary, uint64_t count);

// keys.c
void screen_take_key(struct screen *screen, int key);
