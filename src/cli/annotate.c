// ptsight annotate: one function's source and instructions, with exact counts.
#include "cli/session_options.h"
#include "render/report/print.h"
#include "session/parallel/division.h"

enum {
	OPTION_PREDICT = 0x300
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight annotate [OPTION]... FUNCTION\n"
		  "\n"
		  "Shows a function's source and instructions, with how often each ran and each "
		  "branch\n"
		  "was taken, and with CPU time, mispredicts and cycles where the trace has them.\n"
		  "\n" },
	{ .group = ranking_rows },
	{ "--predict", OPTION_PREDICT, "Mispredicts by a model of a branch predictor" },
	{ "--symbol NAME", OPTION_SYMBOL, "The same as FUNCTION" },
	{ "--module NAME", OPTION_MODULE, "The function of this module" },
	{ "--tid N[,N]...", OPTION_TID, "Only these threads" },
	{ "--pid N[,N]...", OPTION_PID, "Only these processes" },
	{ "--time FROM,TO", OPTION_TIME,
	  "Only between these seconds; +FROM,+TO count from the start" },
	{ "--json", OPTION_JSON, "As JSON" },
	{ .text = "\n" },
	{ .group = input_rows },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight annotate --predict parse_line\n" },
	{ 0 },
};

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct session *session = context;
	session->profile_options.predicts |= option == OPTION_PREDICT;
	return option == OPTION_PREDICT ? 0 : session_take_option(session, option, value, error);
}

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

int command_annotate(int argc, char **argv)
{
	AUTO(session) struct session session = command_session();
	struct ptsight_error error;
	for (;; optind++) {
		int status =
			parse_options(&(struct syntax){ rows, take_option }, &session, argc, argv);
		if (status >= 0)
			return status;
		if (optind == argc)
			break;
		if (session_take_option(&session, OPTION_SYMBOL, argv[optind], &error) < 0)
			return say_failure(&error);
	}
	if (!session.display.symbols.all.count)
		return say_usage(argv[0], "name a function; ptsight report lists them");
	return run_annotate(&session, &error) < 0 ? say_failure(&error) : EXIT_OK;
}
