// ptsight events: the tracepoint events of a trace, merged in the order of time.
#include "script/events/events.h"

#include <signal.h>

#include "cli/event_options.h"
#include "render/report/print.h"

enum {
	OPTION_COUNTS = 0x300,
	OPTION_LIST,
	OPTION_SPANS,
	OPTION_STACK,
	OPTION_MAX_STACK,
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight events [OPTION]...\n"
		  "\n"
		  "Prints the tracepoint events of a trace in the order of time, as ftrace does.\n"
		  "\n" },
	{ "--json", OPTION_JSON, "One object for each line; for a table, one in all" },
	{ "--stack", OPTION_STACK,
	  "With its place in the flow and its call stack, if the trace\n"
	  "has flow" },
	{ "--max-stack N", OPTION_MAX_STACK, "Frames of that stack (256)" },
	{ "--spans[=BEGIN,END]", OPTION_SPANS,
	  "How long each span took, or each pair of these two events" },
	{ "--counts", OPTION_COUNTS, "How often each event came" },
	{ "--list", OPTION_LIST, "Each definition, with its fields and its place in the source" },
	{ "--limit N", OPTION_LIMIT, "Only the first N events, or rows of plain text" },
	{ .text = "\n" },
	{ .group = event_rows },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight events -e 'sched_*' --where 'next_pid != 0'\n" },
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

static int take_spans(struct events_command *command, const char *pair, struct ptsight_error *error)
{
	const char *comma = pair ? strchr(pair, ',') : NULL;
	if (pair && (!comma || comma == pair || !comma[1] || strchr(comma + 1, ',')))
		return fail(error, EINVAL, "'%s' is not two events, such as sys_enter,sys_exit",
			    pair);
	command->span_pair = pair;
	return take_view(command, VIEW_SPANS, error);
}

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct events_command *command = context;
	switch (option) {
	case OPTION_COUNTS:
		return take_view(command, VIEW_COUNTS, error);
	case OPTION_LIST:
		return take_view(command, VIEW_LIST, error);
	case OPTION_SPANS:
		return take_spans(command, value, error);
	case OPTION_STACK:
		return take_view(command, VIEW_STACKS, error);
	case OPTION_MAX_STACK:
		TRY(parse_count(value, 1, MAX_STACK_FRAMES, &command->stacks.places.max_depth,
				error));
		return take_view(command, VIEW_STACKS, error);
	default:
		return event_input_take_option(&command->input, option, value, error);
	}
}

static int run(struct events_command *command, struct ptsight_error *error)
{
	static int (*const printers[])(FILE *, struct events_command *, struct ptsight_error *) = {
		[VIEW_LINES] = print_event_lines, [VIEW_STACKS] = print_event_lines,
		[VIEW_SPANS] = print_event_spans, [VIEW_COUNTS] = print_event_counts,
		[VIEW_LIST] = print_event_list,
	};
	TRY(event_input_open(&command->input, error));
	if (command->view == VIEW_STACKS)
		TRY(stacks_open(command, error));
	TRY(printers[command->view](stdout, command, error));
	TRY(finish_output(stdout, error));
	if (!command->has_matched && command->input.merge.catalogue.events)
		say("no event passes the filters; --counts and --list without them show what there "
		    "is");
	else if (!command->has_matched && !command->input.merge.catalogue.lost)
		say("the program has tracepoints, but reached none; --list names them");
	event_input_warn(&command->input, command->view == VIEW_STACKS);
	return command->view == VIEW_STACKS ? stacks_warn(command, error) : 0;
}

static void auto_events_command(struct events_command *command)
{
	auto_event_input(&command->input);
	stacks_fini(&command->stacks);
}

int command_events(int argc, char **argv)
{
	AUTO(events_command)
	struct events_command command = { EVENT_INPUT_DEFAULTS,
					  .stacks.places.max_depth = DEFAULT_MAX_STACK };
	command.input.session.display.limit = 0;
	int status = parse_options(&(struct syntax){ rows, take_option }, &command, argc, argv);
	if (status >= 0)
		return status;
	if (optind < argc && command.view == VIEW_SPANS && strchr(argv[optind], ','))
		return say_usage(argv[0], "a pair follows an equals sign: --spans=%s",
				 argv[optind]);
	if (optind < argc)
		return say_usage(argv[0],
				 "unexpected '%s'; name a trace with -i, and events with -e",
				 argv[optind]);

	struct ptsight_error error;
	signal(SIGPIPE, SIG_IGN);
	return run(&command, &error) < 0 ? say_failure(&error) : EXIT_OK;
}
