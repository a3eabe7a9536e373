// ptsight events: the tracepoint events of a trace, merged in the order of time.
#include "cli/events/events.h"

#include <signal.h>

static const char help[] =
	"usage: ptsight events [OPTION]...\n"
	"\n"
	"Prints the tracepoint events of a trace in the order of time, as ftrace does.\n"
	"\n"
	"      --json             One object for each line; for a table, one in all\n"
	"      --counts           How often each event came\n"
	"      --list             Each definition, with its fields and its place in the source\n"
	"      --limit N          Only the first N events, or rows of plain text\n"
	"\n" EVENT_HELP "\n"
	"Example:\n"
	"  ptsight events -e 'sched_*' --where 'next_pid != 0'\n";

enum {
	OPTION_COUNTS = 0x300,
	OPTION_LIST,
};

static const struct option options[] = {
	{ "help", no_argument, NULL, 'h' },
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "counts", no_argument, NULL, OPTION_COUNTS },
	{ "list", no_argument, NULL, OPTION_LIST },
	{ "limit", required_argument, NULL, OPTION_LIMIT },
	EVENT_OPTIONS,
	{ 0 },
};

static int take_view(struct events_command *command, enum events_view view,
		     struct ptsight_error *error)
{
	if (command->view != VIEW_LINES && command->view != view)
		return fail(error, EINVAL, "choose one of --counts, --list, --spans and --stack");
	command->view = view;
	return 0;
}

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct events_command *command = context;
	switch (option) {
	case OPTION_COUNTS:
		return take_view(command, VIEW_COUNTS, error);
	case OPTION_LIST:
		return take_view(command, VIEW_LIST, error);
	default:
		return event_input_take_option(&command->input, option, value, error);
	}
}

static int run(struct events_command *command, struct ptsight_error *error)
{
	static int (*const printers[])(struct events_command *, struct ptsight_error *) = {
		[VIEW_LINES] = print_event_lines,
		[VIEW_COUNTS] = print_event_counts,
		[VIEW_LIST] = print_event_list,
	};
	TRY(event_input_open(&command->input, error));
	TRY(printers[command->view](command, error));
	TRY(finish_output(stdout, error));
	if (!command->has_matched && command->input.merge.catalogue.events)
		say("no event passes the filters; --counts and --list without them show what there "
		    "is");
	else if (!command->has_matched)
		say("the program has tracepoints, but reached none; --list names them");
	event_input_warn(&command->input);
	return 0;
}

static void auto_events_command(struct events_command *command)
{
	auto_event_input(&command->input);
}

int command_events(int argc, char **argv)
{
	AUTO(events_command) struct events_command command = { EVENT_INPUT_DEFAULTS };
	command.input.study.limit = 0;
	int status = parse_options(&(struct syntax){ help, EVENT_LETTERS, options, take_option },
				   &command, argc, argv);
	if (status >= 0)
		return status;
	if (optind < argc)
		return say_usage(argv[0],
				 "unexpected '%s'; name a trace with -i, and events with -e",
				 argv[optind]);

	struct ptsight_error error;
	signal(SIGPIPE, SIG_IGN);
	return run(&command, &error) < 0 ? say_failure(&error) : EXIT_OK;
}
