// The life of the full-screen view: its loop, and how it ends.
#include "cli/tui/screen.h"

#include <curses.h>
#include <poll.h>

#include "base/clock.h"
#include "cli/spool.h"
#include "cli/tui/paint.h"

#define FIRST_FIGURES_NS (100 * NS_PER_MS)
#define KEY_CHECK_NS (10 * NS_PER_MS)
#define IDLE_MS 10
#define ESCAPE_DELAY_MS 25
#define PATIENCE_NS (1500 * NS_PER_MS)

static void attach_program(void *context)
{
	console_attach(&((const struct screen *)context)->console);
}

static void keep_warning(void *context, const char *message)
{
	struct screen *screen = context;
	char *copy = strdup(message);
	if (copy && !vector_push(&screen->warnings, copy))
		free(copy);
}

static void say_warnings(struct screen *screen)
{
	vector_each(warning, &screen->warnings) {
		say("%s", *warning);
		free(*warning);
	}
	screen->warnings.count = 0;
}

/** Takes the keys that wait, for up to @timeout_ms. Returns whether there were any. */
static bool take_keys(struct screen *screen, FILE *keyboard, int timeout_ms)
{
	struct pollfd waiting = { fileno(keyboard), POLLIN, 0 };
	if (poll(&waiting, 1, timeout_ms) > 0 && waiting.revents & (POLLHUP | POLLERR))
		screen->leaving = QUITTING;
	bool any = false;
	for (int key; screen->leaving == STAYING && (key = getch()) != ERR; any = true)
		screen_take_key(screen, key);
	return any;
}

static volatile sig_atomic_t is_suspension_due;

static void on_suspension(int number)
{
	(void)number;
	is_suspension_due = true;
}

// The terminal may block, so the spool writes to it. While that is busy, ncurses is the spool's.

static void put_frame(void *unused)
{
	(void)unused;
	refresh();
}

static void leave_terminal(void *unused)
{
	(void)unused;
	endwin();
}

static void draw(struct screen *screen)
{
	screen_draw(screen);
	spool_add(put_frame, NULL);
}

/** The recording goes on, or ends as it is told to, for as long as the terminal takes. */
static void await_terminal(struct top *top)
{
	while (spool_is_busy() && !top->finished)
		top_step(top, 1);
	run_await_output(&top->run);
}

/** Ctrl-Z stops a program that ptsight has started too, although that has its own terminal. */
static void suspend(struct top *top)
{
	bool has_program = top->is_live && !top->finished && top->run.options.argv;
	is_suspension_due = false;
	endwin();
	if (has_program)
		run_signal(&top->run, SIGSTOP);
	raise(SIGSTOP);
	if (has_program)
		run_signal(&top->run, SIGCONT);
	refresh();
}

static void show(struct screen *screen, FILE *keyboard)
{
	struct top *top = screen->top;
	uint64_t refresh_ns = monotonic_ns() + MIN(FIRST_FIGURES_NS, top->interval_ns), keys_ns = 0;
	screen_refresh(screen);
	draw(screen);
	while (screen->leaving == STAYING && !top->failed && !run_interruption()) {
		top_step(top, IDLE_MS);
		if (top->finished)
			run_await_output(&top->run);
		if (spool_is_busy())
			continue;
		if (is_suspension_due)
			suspend(top);
		uint64_t now_ns = monotonic_ns();
		bool changed = false;
		if (top->finished || now_ns >= keys_ns) {
			changed = take_keys(screen, keyboard,
					    screen->is_final ? 10 * IDLE_MS
							     : top->finished * IDLE_MS);
			keys_ns = now_ns + KEY_CHECK_NS;
		}
		if (!screen->paused && !screen->is_final &&
		    (top->finished || now_ns >= refresh_ns)) {
			screen_refresh(screen);
			refresh_ns = now_ns + top->interval_ns;
			changed = true;
		}
		if (changed || screen->is_final)
			draw(screen);
	}
}

/** Passes what the user types on to the program. */
static void relay_input(const struct screen *screen, FILE *keyboard)
{
	char bytes[1024];
	struct pollfd waiting = { fileno(keyboard), POLLIN, 0 };
	if (poll(&waiting, 1, 0) <= 0 || waiting.revents != POLLIN)
		return;
	ssize_t size = read(waiting.fd, bytes, sizeof(bytes));
	if (size >= 0)
		console_type(&screen->console, size ? bytes : "\004", (size_t)MAX(size, 1));
}

/** Sees the program to its end, once the view has closed. */
static void see_program_out(struct screen *screen, FILE *keyboard)
{
	struct top *top = screen->top;
	uint64_t impatient_ns = monotonic_ns() + PATIENCE_NS;
	bool quitting = screen->leaving == QUITTING;
	if (!top->run.options.argv) {
		run_stop(&top->run);
		while (!top->finished)
			top_step(top, IDLE_MS);
	} else if (screen->leaving == DETACHING || top->failed) {
		run_stop(&top->run);
		say("detached: the program runs on unrecorded, and Ctrl-C interrupts it");
		impatient_ns = UINT64_MAX;
	} else if (quitting) {
		run_signal(&top->run, SIGINT);
	}
	while (!top->finished) {
		top_step(top, IDLE_MS);
		relay_input(screen, keyboard);
		say_warnings(screen);
		if (monotonic_ns() < impatient_ns)
			continue;
		say("the program has not ended yet; %s",
		    quitting ? "sending it SIGTERM" : "waiting for it (Ctrl-\\ sends it SIGQUIT)");
		if (quitting)
			run_signal(&top->run, SIGTERM);
		impatient_ns = quitting ? monotonic_ns() + PATIENCE_NS : UINT64_MAX;
		quitting = false;
	}
}

struct terminal {
	FILE *keyboard;
	SCREEN *curses; // NULL if ncurses knows no terminal
};

static void enter_terminal(void *context)
{
	struct terminal *terminal = context;
	terminal->curses = newterm(NULL, stdout, terminal->keyboard);
	if (!terminal->curses && !(terminal->curses = newterm("vt100", stdout, terminal->keyboard)))
		return;
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
	nodelay(stdscr, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	paint_init();
}

static bool show_on_terminal(struct screen *screen, FILE *keyboard)
{
	// ncurses leaves the signal alone if it has a handler.
	void (*before)(int) = signal(SIGTSTP, on_suspension);
	if (before == SIG_IGN)
		signal(SIGTSTP, SIG_IGN);
	// ncurses would keep to these whatever the window's size. The program has them already.
	unsetenv("LINES");
	unsetenv("COLUMNS");
	struct terminal terminal = { keyboard };
	spool_add(enter_terminal, &terminal);
	await_terminal(screen->top);
	if (terminal.curses) {
		show(screen, keyboard);
		spool_add(leave_terminal, NULL);
		await_terminal(screen->top);
		delscreen(terminal.curses);
	}
	signal(SIGTSTP, before);
	return terminal.curses;
}

static int run_screen(struct screen *screen, FILE *keyboard)
{
	struct top *top = screen->top;
	if (top->is_live && console_open(&screen->console, &top->error) < 0)
		return say_failure(&top->error);
	top->run.options.prepare = attach_program;
	top->run.options.warn = keep_warning;
	top->run.options.context = screen;
	top->run.signals_to_group = true;
	int status = top_start(top);
	if (status)
		return status;
	if (!top->is_live)
		run_catch_signals();

	if (!show_on_terminal(screen, keyboard))
		say("ncurses knows no terminal called %s, so only the final figures follow; "
		    "install ncurses-base",
		    getenv("TERM"));
	console_release(&screen->console);
	say_warnings(screen);
	if (top->is_live && !top->finished)
		see_program_out(screen, keyboard);
	console_release(&screen->console);

	run_await_output(&top->run);

	// The figures stay in the terminal's history.
	if (top_summarise(top, NULL, &screen->whole) && top->is_live)
		top_print(stdout, top, &screen->whole);
	fflush(stdout);
	return top_finish(top, &screen->whole);
}

int top_on_screen(struct top *top, FILE *keyboard)
{
	struct screen screen = { .top = top, .console = CONSOLE_CLOSED };
	int status = run_screen(&screen, keyboard);
	console_close(&screen.console);
	screen_fini(&screen);
	return status;
}
