// ptsight diff: what changed between two runs, and a gate for CI.
#include "cli/session_options.h"
#include "render/diff/view.h"
#include "session/diff_inputs.h"

#include <signal.h>

#define DEFAULT_MIN_PERCENT 0.1
#define MAX_PERCENT 1e9

enum {
	OPTION_FAIL_ABOVE = 0x300,
	OPTION_FAIL_FUNCTION_ABOVE,
	OPTION_MIN_PERCENT,
	OPTION_ALLOW_GAPS,
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight diff [OPTION]... A B\n"
		  "\n"
		  "Shows how the time, calls and instructions of each function changed from run A "
		  "to run B.\n"
		  "Each is a trace of any kind, a pack, or a profile from report --json; - is "
		  "standard input.\n"
		  "The exit status is 1 if growth exceeds a limit, or the counts are too "
		  "incomplete to tell.\n"
		  "\n" },
	{ "--fail-above PERCENT", OPTION_FAIL_ABOVE,
	  "Fail if the run's instructions grew by more; with --module those\n"
	  "in it, and with --symbol those of it and its callees" },
	{ "--fail-function-above PERCENT", OPTION_FAIL_FUNCTION_ABOVE,
	  "Fail if any function's own instructions grew by more" },
	{ "--min-percent P", OPTION_MIN_PERCENT,
	  "For that, let growth below P% of all of A pass (0.1)" },
	{ "--allow-gaps", OPTION_ALLOW_GAPS,
	  "Judge even runs that are partial, or did not end alike" },
	{ .group = ranking_rows },
	{ "--symbol NAME", OPTION_SYMBOL, "Only this function" },
	{ "--module NAME", OPTION_MODULE, "Only the functions of this module" },
	{ "--tid N[,N]...", OPTION_TID, "Only these threads; give those of both runs" },
	{ "--pid N[,N]...", OPTION_PID, "Only these processes, likewise" },
	{ "--time FROM,TO", OPTION_TIME,
	  "Only between these seconds; +FROM,+TO count from each start" },
	{ "--limit N", OPTION_LIMIT, "Rows of plain text; 0 for all" },
	{ "--json", OPTION_JSON, "Every row, as JSON" },
	{ .text = "\n"
		  "Input, for both:\n" },
	{ .group = finding_rows },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight diff --fail-above 2 main.pack ptsight.data\n" },
	{ 0 },
};

struct diff_command {
	struct session *session;
	struct diff *diff;
};

static int parse_percent(const char *text, double most, double *value, struct ptsight_error *error)
{
	size_t length = strlen(text);
	AUTO(free) char *number = strndup(text, length - (length && text[length - 1] == '%'));
	return number ? parse_decimal(number, 0, most, value, error) : fail_no_memory(error);
}

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	const struct diff_command *command = context;
	struct diff *diff = command->diff;
	switch (option) {
	case OPTION_FAIL_ABOVE:
		return parse_percent(value, MAX_PERCENT, &diff->gate.limit, error);
	case OPTION_FAIL_FUNCTION_ABOVE:
		return parse_percent(value, MAX_PERCENT, &diff->gate.function_limit, error);
	case OPTION_MIN_PERCENT:
		return parse_percent(value, 100, &diff->gate.min_percent, error);
	case OPTION_ALLOW_GAPS:
		diff->gate.allows_gaps = true;
		return 0;
	default:
		return session_take_option(command->session, option, value, error);
	}
}

/** Returns -1, or the status to exit with. */
static int parse_arguments(struct session *session, struct diff *diff, int argc, char **argv)
{
	const struct syntax syntax = { rows, take_option };
	struct gate *gate = &diff->gate;
	int status, count = 0;
	while ((status = parse_options(&syntax, &(struct diff_command){ session, diff }, argc,
				       argv)) < 0 &&
	       optind < argc) {
		if (count == SIDES)
			return say_usage(argv[0], "unexpected '%s'; compare two runs",
					 argv[optind]);
		diff->runs[count++].path = argv[optind++];
	}
	if (status >= 0)
		return status;
	if (count < SIDES)
		return say_usage(argv[0], "name the two runs, the earlier one first");
	if (!strcmp(diff->runs[BEFORE].path, "-") && !strcmp(diff->runs[AFTER].path, "-"))
		return say_usage(argv[0], "only one of the runs can be standard input");
	if (gate->min_percent >= 0 && gate->function_limit < 0)
		return say_usage(argv[0], "--min-percent is for --fail-function-above");
	if (gate->allows_gaps && !gate_is_set(gate))
		return say_usage(argv[0],
				 "--allow-gaps is for --fail-above and --fail-function-above");
	if (gate->min_percent < 0)
		gate->min_percent = DEFAULT_MIN_PERCENT;
	struct ranking *ranking = &session->display.ranking;
	if (gate_is_set(gate) && !ranking->measure) // the table then shows what the gate judges
		ranking->measure = MEASURE_INSTRUCTIONS;
	return -1;
}

int command_diff(int argc, char **argv)
{
	AUTO(session) struct session session = command_session();
	AUTO(diff) struct diff diff = { .gate = { -1, -1, -1 } };
	int status = parse_arguments(&session, &diff, argc, argv);
	if (status >= 0)
		return status;

	struct ptsight_error error;
	bool has_gate = gate_is_set(&diff.gate);
	if (diff_read(&session, &diff, &error) < 0 || (has_gate && diff_judge(&diff, &error) < 0))
		return say_failure(&error);
	if (has_gate) // the verdict stands even if nobody reads the table
		signal(SIGPIPE, SIG_IGN);
	if (session.display.json)
		diff_print_json(stdout, &diff);
	else
		diff_print_text(stdout, &session.display, &diff);
	status = finish_output(stdout, &error) < 0 ? say_failure(&error) : EXIT_OK;
	if (has_gate)
		diff_explain_verdict(&session.display, &diff);
	return diff.gate.verdict == VERDICT_PASS ? status : EXIT_FAILED;
}
