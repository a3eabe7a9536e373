// ptsight top: the profile while the program runs.
#include "cli/top.h"

#include "analysis/analyses.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/run_options.h"
#include "result/script_view.h"

#define SCREEN_INTERVAL_NS (250 * NS_PER_MS)
#define STREAM_INTERVAL_NS (500 * NS_PER_MS)

// Hardware does not wait for the decoder, so its rings must be drained this often, whatever is
// left.
#define DECODE_SLICE_NS (2 * NS_PER_MS)
#define MAX_QUEUED_BYTES (32ul << 20)

#define OPTIONS struct top
static const struct option_row rows[] = {
	{ .text = "usage: ptsight top [OPTION]... -- PROGRAM [ARGUMENT]...\n"
		  "       ptsight top [OPTION]... -p PID\n"
		  "       ptsight top [OPTION]... -i FILE\n"
		  "\n"
		  "Shows where the time goes, and exactly which functions run, how often and who "
		  "calls\n"
		  "them, while the program runs. Press h in the view for its keys. Without a "
		  "terminal, or\n"
		  "with -o or --json, it prints snapshots instead. Exits as the program did.\n"
		  "\n" },
	{ "-o, --output FILE", TEXT(output),
	  "Write the snapshots here, apart from the program's output" },
	{ "--interval SECONDS", SECONDS(interval_ns, NS_PER_MS),
	  "Between refreshes (0.25) or snapshots (0.5)" },
	{ "--save FILE", TEXT(run.path), "Also store the trace" },
	{ GROUP(run, run_rows) },
	{ GROUP(session, ranking_rows) },
	{ GROUP(session, session_rows) },
	{ .text = "\n" },
	{ GROUP(run, backend_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight top --watch malloc -- gzip -k big.txt\n" },
	{ 0 },
};

static int take_record(void *context, const struct record *record, struct ptsight_error *error)
{
	struct top *top = context;
	TRY_MEMORY(latest_events_take(&top->events, record), error);
	return trace_take(top->session.trace, record, error);
}

int top_start(struct top *top)
{
	if (!top->is_live)
		return 0;
	top->session.is_live = true;
	top->run.live = (struct sink){ take_record, top };
	top->run.options.flow_sink = (struct flow_sink){ trace_open_feed, top->session.trace };
	top->session.trace->plan.max_queued_bytes = MAX_QUEUED_BYTES;
	top->session.trace->plan.kernel_files = top->session.input.source.kernel;
	top->session.trace->plan.kernel_files.fresh_folder = top->run.kernel_folder;
	int status = run_start(&top->run, &top->error);
	if (status)
		say_failure(&top->error);
	return status;
}

static int decode_queued(struct top *top)
{
	int status;
	uint64_t end_ns = monotonic_ns() + DECODE_SLICE_NS;
	do
		status = trace_work(top->session.trace, &top->error);
	while (status > 0 && monotonic_ns() < end_ns);
	top->is_behind = status > 0;
	return status;
}

void top_step(struct top *top, unsigned timeout_ms)
{
	if (top->finished)
		return;
	int status;
	if (top->is_live) {
		top->finished = !run_step(&top->run, top->is_behind ? 0 : timeout_ms);
		status = top->finished ? trace_finish(top->session.trace, &top->error)
			 : top->failed ? 0
				       : decode_queued(top);
	} else {
		status = session_read(&top->session, &top->error);
		top->finished = status <= 0;
	}
	top->failed |= status < 0;
}

bool top_summarise(struct top *top, const struct selection *selection, struct summary *summary)
{
	summary_fini(summary);
	int status = session_summarise(&top->session, selection, summary, &top->error);
	completeness_add(&summary->completeness, OMISSION_RUNNING, !top->finished, NULL);
	top->failed |= status < 0;
	return status == 0;
}

static void print_events(FILE *out, struct top *top, struct json_writer *json)
{
	const struct display *display = &top->session.display;
	uint64_t count = top->events.count, shown = MIN(count, LATEST_EVENTS);
	struct output output = { out };
	if (display->json) {
		json_put_count(json, "event_count", true, count);
		json_begin_list(json, "events");
	} else {
		shown = MIN(shown, display->limit ?: shown);
		fprintf(out, "\nEvents: %s%s\n", COUNT_TEXT(count),
			shown < count ? FORMATTED(", of which the last %s", COUNT_TEXT(shown))
				      : "");
	}
	latest_events_put(&output, &top->events, shown, display->json);
	output_flush(&output);
	output_fini(&output);
	if (display->json)
		json_end_list(json);
}

void top_print(FILE *out, struct top *top, const struct summary *summary)
{
	const struct display *display = &top->session.display;
	struct json_writer json = json_resume(out);
	if (!display->json)
		fputs(top->finished ? "Final: " : "So far: ", out);
	top->failed |= report_print(out, display, &top->session.profile_options.analyses, summary,
				    &top->error) < 0;
	if (top->events.count)
		print_events(out, top, &json);
	if (display->json) {
		json_put_flag(&json, "final", top->finished);
		json_end_document(&json);
	} else if (!top->finished) {
		putc('\n', out);
	}
}

int top_finish(struct top *top, const struct summary *summary)
{
	struct ptsight_error error;
	bool checked =
		top->failed || !top->finished || session_check(&top->session, summary, &error) == 0;
	session_warn(&top->session, summary);
	if (!top->failed)
		summary_suggest_names(summary, top->session.display.warnings);
	int status = top->is_live ? run_finish(&top->run) : EXIT_OK;
	if (top->failed)
		return say_failure(&top->error);
	if (!checked)
		say_failure(&error);
	return status == EXIT_OK && !checked ? EXIT_FAILED : status;
}

/** Returns the terminal's keyboard if the full-screen view can be shown, or NULL. */
static FILE *open_keyboard(void)
{
	const char *terminal = getenv("TERM");
	if (!isatty(STDOUT_FILENO) || !terminal || !*terminal || strcmp(terminal, "dumb") == 0)
		return NULL;
	return isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
}

static int run_top(struct top *top)
{
	const char *output = top->output;
	FILE *keyboard = output || top->session.display.json ? NULL : open_keyboard();
	AUTO(file) FILE *opened = keyboard == stdin ? NULL : keyboard;
	top->session.profile_options.needs |= keyboard ? NEEDS_INSTRUCTIONS : 0;
	top->session.profile_options.folds_threads = top->is_live;
	top->session.input.source.takes_profile = top->session.may_view_scripts = true;
	top->session.names_scripts = top->is_live && top->run.options.names_scripts;
	top->session.wants_simulated_costs = keyboard != NULL;
	if (session_open(&top->session, &top->error) < 0)
		return say_failure(&top->error);
	if (!top->interval_ns)
		top->interval_ns = keyboard ? SCREEN_INTERVAL_NS : STREAM_INTERVAL_NS;
	top->finished = keyboard && session_is_of_saved(&top->session);
	if (keyboard)
		return top_on_screen(top, opened ? opened : stdin);
	return top_as_stream(top, output && strcmp(output, "-") != 0 ? output : NULL);
}

static void auto_top(struct top *top)
{
	auto_session(&top->session);
	latest_events_fini(&top->events);
}

static int command_top(struct command_line *line, struct ptsight_error *error)
{
	AUTO(top) struct top top = { .session = command_session(), .run = RUN_DEFAULTS };
	TRY(parse_options(line, &top, error));
	top.is_live = run_set_program(&top.run, line->words);
	bool times_calls = top.run.options.with_timing;
	top.run.options.with_timing &= top.is_live;
	TRY(run_settle_options(&top.run, error));
	if (times_calls) {
		profile_options_choose(&top.session.profile_options, &timing_analysis)->is_shown =
			true;
		TRY(AS_MISUSE(rank_by_call_times(&top.session.display.ranking, error), error));
	}
	if (top.is_live == input_is_named(&top.session.input))
		return misuse(
			error,
			"name one of a program, after --, a process, with -p, or a trace, with -i");
	if (top.is_live && window_is_set(&top.session.window))
		return misuse(error,
			      "--time is for a stored trace; for a program there is --duration");
	if (!top.is_live && top.run.path)
		return misuse(error,
			      "--save stores the trace of a program, and -i has one already");
	if (top.run.options.compresses && !top.run.path)
		return misuse(error, "-z is for a trace that is stored; add --save FILE");
	if (top.is_live && top.session.input.source.code.count)
		return misuse(error, "--elf and --image are for raw PT, given with -i");
	if (top.output && top.run.path && strcmp(top.output, "-") != 0 &&
	    (strcmp(top.output, top.run.path) == 0 || is_same_file(top.output, top.run.path)))
		return misuse(error, "-o and --save name the same file; give each its own");
	return run_top(&top);
}

const struct command top_command = { "top", "Show a live, exact profile while a program runs", rows,
				     command_top };
