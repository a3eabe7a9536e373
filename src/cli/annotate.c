// ptsight annotate: one function's source and instructions, with exact counts.
#include "cli/session_options.h"
#include "render/report/print.h"
#include "session/parallel/division.h"

#define OPTIONS struct session
static const struct option_row rows[] = {
	{ .text = "usage: ptsight annotate [OPTION]... FUNCTION\n"
		  "\n"
		  "Shows a function's source and instructions, with how often each ran and each "
		  "branch\n"
		  "was taken, and with CPU time, mispredicts and cycles where the trace has them.\n"
		  "\n" },
	{ ROWS(ranking_rows) },
	{ "--predict", FLAG(profile_options.predicts),
	  "Mispredicts by a model of a branch predictor" },
	{ "--symbol NAME", TEXTS(display.symbols.all), "The same as FUNCTION" },
	{ "--module NAME", TEXTS(display.modules.all), "The function of this module" },
	{ ROWS(selection_rows) },
	{ "--time FROM,TO", CALL(window, take_window),
	  "Only between these seconds; +FROM,+TO count from the start" },
	{ "--json", FLAG(display.json), "As JSON" },
	{ .text = "\n" },
	{ GROUP(input, input_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight annotate --predict parse_line\n" },
	{ 0 },
};

static int run_annotate(struct session *session, struct ptsight_error *error)
{
	AUTO(summary) struct summary summary = { 0 };
	session->profile_options.needs = NEEDS_INSTRUCTIONS;
	session->wants_branch_costs = session->shares_work = true;
	input_use_default(&session->input);
	TRY(session_open(session, error));
	TRY(session_read_with_pool(session, &summary, error));
	int status = session_check(session, &summary, error);
	status = status < 0 ? status
		 : print_annotations(stdout, &session->display, &summary)
			 ? finish_output(stdout, error)
			 : fail_no_memory(error);
	if (status != -ESTALE)
		session_warn(session, &summary);
	return status;
}

static int command_annotate(struct command_line *line, struct ptsight_error *error)
{
	AUTO(session) struct session session = command_session();
	TRY(parse_operands(line, &session, &session.display.symbols, error));
	if (!session.display.symbols.all.count)
		return misuse(error, "name a function; ptsight report lists them");
	return run_annotate(&session, error);
}

const struct command annotate_command = {
	"annotate", "Show a function's source and instructions with their counts", rows,
	command_annotate
};
