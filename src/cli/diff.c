// ptsight diff: what changed between two runs, and a gate for CI.
#include "cli/export.h"
#include "cli/output.h"
#include "cli/session_options.h"
#include "render/diff/view.h"
#include "render/export/html/html.h"
#include "session/diff_inputs.h"
#include "session/divergence/search.h"

#include <signal.h>

#define DEFAULT_MIN_PERCENT 0.1
#define MAX_PERCENT 1e9

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_MARKDOWN,
	FORMAT_HTML,
};

struct arguments {
	struct session session;
	struct diff diff;
	struct names paths;
	bool first;
	enum format format;
	const char *path;
};

static void auto_arguments(struct arguments *arguments)
{
	auto_diff(&arguments->diff);
	auto_session(&arguments->session);
	vector_fini(&arguments->paths.all);
}

static int parse_percent(const char *text, double most, double *value, struct ptsight_error *error)
{
	size_t length = strlen(text);
	AUTO(free) char *number = strndup(text, length - (length && text[length - 1] == '%'));
	return number ? parse_decimal(number, 0, most, value, error) : fail_no_memory(error);
}

static int take_limit(void *limit, const char *value, struct ptsight_error *error)
{
	return parse_percent(value, MAX_PERCENT, limit, error);
}

static int take_share(void *share, const char *value, struct ptsight_error *error)
{
	return parse_percent(value, 100, share, error);
}

static int take_format(void *field, const char *value, struct ptsight_error *error)
{
	static const char *const names[] = { "text", "json", "markdown", "html" };
	enum format *format = field;
	for (*format = 0; *format < ARRAY_SIZE(names); ++*format)
		if (strcmp(value, names[*format]) == 0)
			return 0;
	return fail(error, EINVAL, "'%s' is not text, json, markdown or html", value);
}

#define OPTIONS struct arguments
static const struct option_row rows[] = {
	{ .text = "usage: ptsight diff [OPTION]... A B\n"
		  "\n"
		  "Shows how the time, calls and instructions of each function changed from run A "
		  "to run B.\n"
		  "Each is a trace of any kind, a pack, or a profile from report --json; - is "
		  "standard input.\n"
		  "The exit status is 1 if growth exceeds a limit, or the gate cannot decide.\n"
		  "\n" },
	{ "--first", FLAG(first),
	  "Show instead the first branch that went differently in the\n"
	  "program's own code, or in that of --module" },
	{ "--fail-above PERCENT", CALL(diff.gate.limit, take_limit),
	  "Fail if the run's instructions grew by more; with --module those\n"
	  "in it, and with --symbol those of it and its callees" },
	{ "--fail-function-above PERCENT", CALL(diff.gate.function_limit, take_limit),
	  "Fail if any function's own instructions grew by more" },
	{ "--min-percent P", CALL(diff.gate.min_percent, take_share),
	  "For that, let growth below P% of all of A pass (0.1)" },
	{ "--allow-gaps", FLAG(diff.gate.allows_gaps),
	  "Judge even runs that are partial, ended differently or are noisy" },
	{ GROUP(session, ranking_rows) },
	{ "--symbol NAME", TEXTS(session.display.symbols.all), "Only this function" },
	{ "--module NAME", TEXTS(session.display.modules.all),
	  "Only the functions of this module" },
	{ GROUP(session, selection_rows) },
	{ "--time FROM,TO", CALL(session.window, take_window),
	  "Only between these seconds; +FROM,+TO count from each start" },
	{ "--limit N", COUNT(session.display.limit, 0, UINT32_MAX),
	  "Rows of plain text; 0 for all" },
	{ "--full-names", FLAG(session.display.has_full_names), FULL_NAMES_HELP },
	{ "--json", FLAG(session.display.json), "Every row, as JSON" },
	{ "--format NAME", WORD(format, take_format),
	  "text, json, markdown for a pull request, or html for a page with a\n"
	  "flame graph and both sources" },
	{ "-o, --output FILE", TEXT(path), "Where that page goes, if not to standard output" },
	{ "--native", FLAG(session.is_native), NATIVE_HELP },
	{ .text = "\n"
		  "Input, for both:\n" },
	{ GROUP(session.input, finding_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight diff --fail-above 2 main.pack ptsight.data\n" },
	{ 0 },
};

static int settle(struct arguments *arguments, struct ptsight_error *error)
{
	const char **paths = arguments->paths.all.items;
	struct gate *gate = &arguments->diff.gate;
	if (arguments->paths.all.count > SIDES)
		return misuse(error, "unexpected '%s'; compare two runs", paths[SIDES]);
	if (arguments->paths.all.count < SIDES)
		return misuse(error, "name the two runs, the earlier one first");
	if (!strcmp(paths[BEFORE], "-") && !strcmp(paths[AFTER], "-"))
		return misuse(error, "only one of the runs can be standard input");
	struct display *display = &arguments->session.display;
	if (arguments->format >= FORMAT_MARKDOWN && (arguments->first || display->json))
		return misuse(error,
			      "that --format is for the table, so leave out --first and --json");
	display->json |= arguments->format == FORMAT_JSON;
	arguments->diff.wants_page = arguments->format == FORMAT_HTML;
	if (arguments->path && strcmp(arguments->path, "-") == 0)
		arguments->path = NULL;
	if (arguments->path && !arguments->diff.wants_page)
		return misuse(error, "-o is for --format html; to keep the text, redirect it");
	if (arguments->diff.wants_page && !arguments->path && isatty(STDOUT_FILENO))
		return misuse(error, "a page is for a browser, so name its file with -o");
	if (gate->min_percent >= 0 && gate->function_limit < 0)
		return misuse(error, "--min-percent is for --fail-function-above");
	if (gate->allows_gaps && !gate_is_set(gate) && !arguments->first)
		return misuse(
			error,
			"--allow-gaps is for --first, --fail-above and --fail-function-above");
	if (gate->min_percent < 0)
		gate->min_percent = DEFAULT_MIN_PERCENT;
	for (int side = 0; side < SIDES; side++)
		arguments->diff.runs[side].path = paths[side];
	struct ranking *ranking = &arguments->session.display.ranking;
	if (gate_is_set(gate) && !ranking->measure) // the table then shows what the gate judges
		ranking->measure = MEASURE_INSTRUCTIONS;
	return 0;
}

static int show_divergence(struct arguments *arguments, struct ptsight_error *error)
{
	struct session *session = &arguments->session;
	if (gate_is_set(&arguments->diff.gate) || session->display.symbols.all.count ||
	    session->display.ranking.measure || session->selection.tids.count ||
	    session->selection.pids.count || window_is_set(&session->window))
		return misuse(error, "--first compares whole runs; of the filters and limits, it "
				     "takes only --module and --comm");
	AUTO(divergence) struct divergence divergence = { 0 };
	for (int side = 0; side < SIDES; side++)
		divergence.runs[side].path = arguments->diff.runs[side].path;
	TRY(divergence_find(session, arguments->diff.gate.allows_gaps, &divergence, error));
	if (session->display.json)
		divergence_print_json(stdout, &divergence);
	else
		divergence_print_text(stdout, &divergence);
	return finish_output(stdout, error);
}

static int open_page(const struct arguments *arguments, struct temp_file *temp,
		     struct ptsight_error *error)
{
	vector_each(path, &arguments->paths.all)
		TRY(output_spare(arguments->path, *path, error));
	if (trace_is_at(arguments->path))
		return fail(error, EEXIST, "%s is a trace; give -o another name", arguments->path);
	return output_open(temp, arguments->path, &export_kind, &arguments->session.input, error);
}

static int print_diff(const struct arguments *arguments, struct temp_file *temp,
		      struct ptsight_error *error)
{
	const struct display *display = &arguments->session.display;
	const struct diff *diff = &arguments->diff;
	if (diff->wants_page)
		TRY_MEMORY(html_print_diff(arguments->path ? temp->file : stdout, diff), error);
	else if (display->json)
		diff_print_json(stdout, diff);
	else if (arguments->format == FORMAT_MARKDOWN)
		diff_print_markdown(stdout, display, diff);
	else
		diff_print_text(stdout, display, diff);
	if (!arguments->path)
		return finish_output(stdout, error);
	TRY(output_publish(temp, error));
	say("wrote %s", arguments->path);
	return 0;
}

static int command_diff(struct command_line *line, struct ptsight_error *error)
{
	AUTO(arguments)
	struct arguments arguments = { command_session(), .diff.gate = { -1, -1, -1 } };
	const struct display *display = &arguments.session.display;
	struct diff *diff = &arguments.diff;
	TRY(parse_operands(line, &arguments, &arguments.paths, error));
	TRY(settle(&arguments, error));
	if (arguments.first)
		return show_divergence(&arguments, error);
	AUTO(temp_file) struct temp_file temp = { 0 };
	if (arguments.path)
		TRY(open_page(&arguments, &temp, error));
	TRY(diff_read(&arguments.session, diff, error));
	if (gate_is_set(&diff->gate)) {
		TRY(diff_judge(diff, error));
		signal(SIGPIPE, SIG_IGN); // the verdict stands even if nobody reads the table
	}
	int status = print_diff(&arguments, &temp, error) < 0 ? say_failure(error) : EXIT_OK;
	if (gate_is_set(&diff->gate))
		diff_explain_verdict(display, diff);
	return diff->gate.verdict == VERDICT_PASS ? status : EXIT_FAILED;
}

const struct command diff_command = {
	"diff", "Show what changed between two runs, and fail if too much did", rows, command_diff
};
