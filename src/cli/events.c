// ptsight events: the tracepoint events of a trace, merged in the order of time.
#include "script/events/events.h"

#include <signal.h>

#include "cli/event_options.h"

#define ONE_VIEW "choose one of --counts, --list, --spans and --stack"

static int take_view(struct events_command *command, enum events_view view,
		     struct ptsight_error *error)
{
	if (command->view != VIEW_LINES && command->view != view)
		return fail(error, EINVAL, ONE_VIEW);
	command->view = view;
	return 0;
}

static int take_spans(void *field, const char *pair, struct ptsight_error *error)
{
	struct events_command *command = field;
	const char *comma = pair ? strchr(pair, ',') : NULL;
	if (pair && (!comma || comma == pair || !comma[1] || strchr(comma + 1, ',')))
		return fail(error, EINVAL, "'%s' is not two events, such as sys_enter,sys_exit",
			    pair);
	command->span_pair = pair;
	return take_view(command, VIEW_SPANS, error);
}

static int take_max_stack(void *field, const char *value, struct ptsight_error *error)
{
	struct events_command *command = field;
	TRY(parse_count(value, 1, MAX_STACK_FRAMES, &command->stacks.places.max_depth, error));
	return take_view(command, VIEW_STACKS, error);
}

#define OPTIONS struct events_command
static const struct option_row rows[] = {
	{ .text = "usage: ptsight events [OPTION]...\n"
		  "\n"
		  "Prints the tracepoint events of a trace in the order of time, as ftrace does.\n"
		  "\n" },
	{ "--json", FLAG(input.session.display.json),
	  "One object for each line; for a table, one in all" },
	{ "--stack", ONE_OF(view, VIEW_STACKS, ONE_VIEW),
	  "With its place in the flow and its call stack, if the trace\n"
	  "has flow" },
	{ "--max-stack N", CALL_WITH_ALL(take_max_stack), "Frames of that stack (256)" },
	{ "--spans[=BEGIN,END]", CALL_WITH_ALL(take_spans),
	  "How long each span took, or each pair of these two events" },
	{ "--counts", ONE_OF(view, VIEW_COUNTS, ONE_VIEW), "How often each event came" },
	{ "--list", ONE_OF(view, VIEW_LIST, ONE_VIEW),
	  "Each definition, with its fields and its place in the source" },
	{ "--limit N", COUNT(input.session.display.limit, 0, UINT32_MAX),
	  "Only the first N events, or rows of plain text" },
	{ .text = "\n" },
	{ GROUP(input, event_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight events -e 'sched_*' --where 'next_pid != 0'\n" },
	{ 0 },
};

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

static int command_events(struct command_line *line, struct ptsight_error *error)
{
	AUTO(events_command)
	struct events_command command = { EVENT_INPUT_DEFAULTS,
					  .stacks.places.max_depth = DEFAULT_MAX_STACK };
	command.input.session.display.limit = 0;
	TRY(parse_options(line, &command, error));
	const char *word = *line->words;
	if (word && command.view == VIEW_SPANS && strchr(word, ','))
		return misuse(error, "a pair follows an equals sign: --spans=%s", word);
	if (word)
		return misuse(error, "unexpected '%s'; name a trace with -i, and events with -e",
			      word);
	signal(SIGPIPE, SIG_IGN);
	return run(&command, error);
}

const struct command events_command = { "events", "Print the tracepoint events of a trace in order",
					rows, command_events };
