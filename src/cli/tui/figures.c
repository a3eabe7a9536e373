// What the view shows: summaries, and the rows made from them.
#include "cli/tui/screen.h"

#include "base/clock.h"

#define LINES_ABOVE_HOTTEST 4

static bool is_listed(const struct screen *screen, uint32_t function)
{
	const struct modules *modules = screen->whole.modules;
	return display_shows(&screen->top->session.display, modules, function) &&
	       (!*screen->search || strcasestr(function_name(modules, function), screen->search) ||
		strcasestr(function_module_name(modules, function), screen->search));
}

void screen_list_rows(struct screen *screen)
{
	screen->rows.count = 0;
	vector_each(row, &screen_summary(screen)->rows)
		if (is_listed(screen, row->function) && !vector_push(&screen->rows, *row))
			break;

	screen->row_scroll.cursor = 0;
	for (size_t i = 0; i < screen->rows.count; i++)
		if (screen->rows.items[i].function == screen->selected)
			screen->row_scroll.cursor = i;
}

/** Explains the first watch without a site. Suggestions cost time, so it waits for new modules. */
static void check_watches(struct screen *screen)
{
	struct session *session = &screen->top->session;
	if (screen->watched_modules == session->trace->modules.all.count)
		return;
	screen->watched_modules = session->trace->modules.all.count;
	screen->watch_problem.code = 0;
	vector_each(watch, &session->profile->watches.all)
		if (!watch->sites.count && !screen->watch_problem.code)
			watch_explain(watch, &session->trace->modules, &screen->watch_problem);
}

static void list_code(struct screen *screen)
{
	struct top *top = screen->top;
	if (!listing_make(&screen->listing, &screen->whole, screen->annotated))
		top->failed = fail_no_memory(&top->error) < 0;
}

void screen_annotate(struct screen *screen)
{
	screen->annotated = screen->rows.items[screen->row_scroll.cursor].function;
	screen->page = PAGE_CODE;
	list_code(screen);
	const struct listing *listing = &screen->listing;
	size_t hottest = 0;
	while (hottest < listing->lines.count &&
	       listing->lines.items[hottest].heat != listing->most)
		hottest++;
	screen->code_scroll =
		(struct scroll){ hottest, hottest - MIN(hottest, LINES_ABOVE_HOTTEST) };
}

/** An interval has too few samples to choose its own weight by, and takes that of the whole run. */
static void list_all(struct screen *screen)
{
	bool has_choice = selection_is_set(&screen->chosen);
	screen->recent.ranking = screen->whole.ranking;
	screen->recent.weight = screen->whole.weight;
	summary_sort(&screen->recent);
	list_thread_lines(&screen->threads, has_choice ? &screen->everything : &screen->whole);
	if (screen->page == PAGE_CODE)
		list_code(screen);
	screen_list_rows(screen);
}

void screen_rank(struct screen *screen, struct ranking ranking)
{
	screen->top->session.display.ranking = ranking;
	summary_rank(&screen->whole, ranking);
	if (screen->everything.modules)
		summary_rank(&screen->everything, ranking);
	screen->selected = FUNCTION_NONE;
	list_all(screen);
}

void screen_refresh(struct screen *screen)
{
	screen->events.text.count = 0;
	screen->event_count = screen->top->events.count;
	latest_events_put(&screen->events, &screen->top->events, MAX_SCREEN_EVENTS, false);
	struct top *top = screen->top;
	bool has_choice = selection_is_set(&screen->chosen);
	summary_fini(&screen->previous);
	screen->previous = screen->whole;
	screen->whole = (struct summary){ 0 };
	top_summarise(top, has_choice ? &screen->chosen : NULL, &screen->whole);
	if (has_choice)
		top_summarise(top, NULL, &screen->everything);

	const struct summary *all = has_choice ? &screen->everything : &screen->whole;
	if (display_shortens_names(&top->session.display) &&
	    screen->shortened_rows != all->rows.count && summary_shorten_names(all))
		screen->shortened_rows = all->rows.count;

	summary_fini(&screen->recent);
	top->failed |= summary_between(&screen->recent, &screen->previous, &screen->whole,
				       &top->error) < 0;
	// An idle program's trace has no timestamps, so a live interval goes by the real clock.
	uint64_t now_ns = monotonic_ns();
	if (top->is_live && screen->previous.modules)
		screen->recent.seconds = (double)(now_ns - screen->refreshed_ns) / NS_PER_SECOND;
	screen->refreshed_ns = now_ns;
	screen->is_final = top->finished;

	check_watches(screen);
	list_all(screen);
}

void screen_choose(struct screen *screen, const struct thread_line *line)
{
	struct selection *chosen = &screen->chosen;
	if (screen->whole.origin.is_saved) // it has the functions of all threads together
		return;
	chosen->tids.count = chosen->pids.count = 0;
	if (line->thread && !(line->is_process ? vector_push(&chosen->pids, line->thread->pid)
					       : vector_push(&chosen->tids, line->thread->tid)))
		return;
	// The last interval starts anew: the old figures are those of other threads.
	summary_fini(&screen->whole);
	screen->whole = (struct summary){ 0 };
	screen->selected = FUNCTION_NONE;
	screen_refresh(screen);
}

void screen_fini(struct screen *screen)
{
	output_fini(&screen->events);
	summary_fini(&screen->everything);
	summary_fini(&screen->whole);
	summary_fini(&screen->previous);
	summary_fini(&screen->recent);
	selection_fini(&screen->chosen);
	vector_fini(&screen->rows);
	auto_listing(&screen->listing);
	vector_fini(&screen->threads.all);
	vector_each(warning, &screen->warnings)
		free(*warning);
	vector_fini(&screen->warnings);
}
