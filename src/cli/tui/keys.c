// What each key does.
#include "cli/tui/screen.h"

#include <curses.h>

#define ESCAPE 27
#define CONTROL(letter) ((letter)&0x1f)

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static void edit_line(char line[LINE_EDIT_BYTES], int key)
{
	size_t length = strlen(line);
	if (key == KEY_BACKSPACE || key == 0x7f || key == CONTROL('h')) {
		while (length && (line[--length] & 0xc0) == 0x80)
			;
	} else if (key == ESCAPE || key == CONTROL('u')) {
		length = 0;
	} else if (key >= ' ' && key <= 0xff && length + 2 < LINE_EDIT_BYTES) {
		line[length++] = (char)key;
	}
	line[length] = '\0';
}

static void take_prompt_key(struct screen *screen, int key)
{
	bool ends_input = screen->prompt == PROMPT_INPUT && (is_enter(key) || key == CONTROL('d'));
	if (screen->prompt == PROMPT_SEARCH) {
		edit_line(screen->search, key);
		screen_list_rows(screen);
	} else if (ends_input) {
		console_type(&screen->console, screen->input, strlen(screen->input));
		console_type(&screen->console, is_enter(key) ? "\n" : "\004", 1);
		screen->input[0] = '\0';
	} else {
		edit_line(screen->input, key);
	}
	if (key == ESCAPE || is_enter(key) || ends_input)
		screen->prompt = PROMPT_NONE;
}

/** Moves the cursor in a list of @count; false if @key is not for that. */
static bool move_cursor(struct scroll *scroll, size_t count, int key)
{
	size_t step = key == KEY_NPAGE || key == KEY_PPAGE ? scroll->height
		      : key == KEY_HOME || key == KEY_END  ? count
							   : 1;
	if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE || key == KEY_END)
		scroll->cursor = count ? MIN(scroll->cursor + step, count - 1) : 0;
	else if (key == KEY_UP || key == 'k' || key == KEY_PPAGE || key == KEY_HOME)
		scroll->cursor -= MIN(step, scroll->cursor);
	else
		return false;
	return true;
}

/** Selects the busiest caller or callee of the selected function. */
static void follow_edge(struct screen *screen, bool to_caller)
{
	uint32_t function = screen->rows.items[screen->row_scroll.cursor].function;
	vector_each(edge, &screen_summary(screen)->edges.all) {
		if (edge->caller == edge->callee ||
		    (to_caller ? edge->callee : edge->caller) != function)
			continue;
		screen->selected = to_caller ? edge->caller : edge->callee;
		screen->search[0] = '\0';
		screen_list_rows(screen);
		return;
	}
}

static void take_page_key(struct screen *screen, int key)
{
	if (screen->page == PAGE_THREADS) {
		if (!move_cursor(&screen->thread_scroll, screen->threads.all.count, key) &&
		    is_enter(key)) {
			struct thread_line line =
				screen->threads.all.items[screen->thread_scroll.cursor];
			screen_choose(screen, &line);
			screen->page = PAGE_FUNCTIONS;
		}
	} else if (screen->page == PAGE_WAITS) {
		move_cursor(&screen->wait_scroll, screen_summary(screen)->waits.rows.count, key);
	} else if (screen->page == PAGE_CODE) {
		if (!move_cursor(&screen->code_scroll, screen->listing.lines.count, key) &&
		    (key == 'a' || key == KEY_LEFT || is_enter(key)))
			screen->page = PAGE_FUNCTIONS;
	} else if (screen->page == PAGE_FUNCTIONS && screen->rows.count) {
		if (move_cursor(&screen->row_scroll, screen->rows.count, key))
			screen->selected =
				key == KEY_HOME
					? FUNCTION_NONE
					: screen->rows.items[screen->row_scroll.cursor].function;
		else if (key == KEY_LEFT || key == KEY_RIGHT)
			follow_edge(screen, key == KEY_LEFT);
		else if (key == 'a' || is_enter(key))
			screen_annotate(screen);
	}
}

static void toggle_page(struct screen *screen, enum page page)
{
	screen->page = screen->page == page ? PAGE_FUNCTIONS : page;
}

static void next_order(struct screen *screen)
{
	struct ranking ranking = screen->whole.ranking;
	ranking.order = (ranking.order + 1) % SORT_ORDERS;
	ranking.has_order = true;
	screen_rank(screen, ranking);
}

/** Goes on to the next measure that the trace has, and that is not the one on show. */
static void next_measure(struct screen *screen)
{
	struct ranking ranking = screen->whole.ranking;
	enum weight shown = screen->whole.weight;
	for (int tries = 0; tries < MEASURES && screen->whole.weight == shown; tries++) {
		ranking.measure = ranking.measure % (MEASURES - 1) + 1;
		if (summary_has_measure(&screen->whole, ranking.measure))
			screen_rank(screen, ranking);
	}
}

void screen_take_key(struct screen *screen, int key)
{
	bool runs = screen->top->is_live && !screen->top->finished;
	if (key == KEY_RESIZE)
		return;
	if (screen->prompt != PROMPT_NONE) {
		take_prompt_key(screen, key);
		return;
	}
	if (screen->page == PAGE_HELP) {
		screen->page = PAGE_FUNCTIONS;
		return;
	}

	switch (key) {
	case 'q':
	case 'd':
		screen->leaving = key == 'q' ? QUITTING : DETACHING;
		return;
	case 'h':
	case '?':
	case KEY_F(1):
		screen->page = PAGE_HELP;
		return;
	case 't':
		toggle_page(screen, PAGE_THREADS);
		return;
	case 'o':
		toggle_page(screen, PAGE_OUTPUT);
		return;
	case 'e':
		toggle_page(screen, PAGE_EVENTS);
		return;
	case 'p':
	case ' ':
		screen->paused = !screen->paused;
		return;
	case '>':
		screen->prompt = runs ? PROMPT_INPUT : PROMPT_NONE;
		return;
	case CONTROL('l'):
		clearok(curscr, TRUE);
		return;
	case '/':
		screen->prompt = PROMPT_SEARCH;
		FALLTHROUGH;
	case ESCAPE:
		screen->page = PAGE_FUNCTIONS;
		screen->search[0] = '\0';
		break;
	case 's':
		next_order(screen);
		return;
	case 'b':
		next_measure(screen);
		return;
	case 'w':
		toggle_page(screen, PAGE_WAITS);
		return;
	case 'n':
		toggle_page(screen, PAGE_NAME);
		return;
	case 'i':
		screen->shows_recent = !screen->shows_recent;
		break;
	default:
		take_page_key(screen, key);
		return;
	}
	screen_list_rows(screen);
}
