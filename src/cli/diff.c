// ptsight diff: what changed between two runs, and a gate for CI.
#include "cli/session_options.h"
#include "render/diff/view.h"
#include "session/diff_inputs.h"
#include "session/divergence/search.h"

#include <signal.h>

#define DEFAULT_MIN_PERCENT 0.1
#define MAX_PERCENT 1e9

struct arguments {
	struct session session;
	struct diff diff;
	struct names paths;
	bool first;
	bool is_markdown;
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
	struct arguments *arguments = field;
	arguments->is_markdown = strcmp(value, "markdown") == 0;
	arguments->session.display.json = strcmp(value, "json") == 0;
	return arguments->is_markdown || arguments->session.display.json ||
			       strcmp(value, "text") == 0
		       ? 0
		       : fail(error, EINVAL, "'%s' is not text, markdown or json", value);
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
	{ "--tid N[,N]...", CALL(session.selection, take_tids),
	  "Only these threads; give those of both runs" },
	{ "--pid N[,N]...", CALL(session.selection, take_pids), "Only these processes, likewise" },
	{ "--time FROM,TO", CALL(session.window, take_window),
	  "Only between these seconds; +FROM,+TO count from each start" },
	{ "--limit N", COUNT(session.display.limit, 0, UINT32_MAX),
	  "Rows of plain text; 0 for all" },
	{ "--json", FLAG(session.display.json), "Every row, as JSON" },
	{ "--format NAME", WORD_WITH_ALL(take_format),
	  "text, json, or markdown for a pull request" },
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
	if (arguments->is_markdown && (arguments->first || arguments->session.display.json))
		return misuse(
			error,
			"--format markdown is for the table, so leave out --first and --json");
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
	    session->display.ranking.measure || selection_is_set(&session->selection) ||
	    window_is_set(&session->window))
		return misuse(error, "--first compares whole runs; of the filters and limits, it "
				     "takes only --module");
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
	TRY(diff_read(&arguments.session, diff, error));
	if (gate_is_set(&diff->gate)) {
		TRY(diff_judge(diff, error));
		signal(SIGPIPE, SIG_IGN); // the verdict stands even if nobody reads the table
	}
	if (display->json)
		diff_print_json(stdout, diff);
	else
		(arguments.is_markdown ? diff_print_markdown : diff_print_text)(stdout, display,
										diff);
	int status = finish_output(stdout, error) < 0 ? say_failure(error) : EXIT_OK;
	if (gate_is_set(&diff->gate))
		diff_explain_verdict(display, diff);
	return diff->gate.verdict == VERDICT_PASS ? status : EXIT_FAILED;
}

const struct command diff_command = {
	"diff", "Show what changed between two runs, and fail if too much did", rows, command_diff
};
