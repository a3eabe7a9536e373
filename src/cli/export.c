// ptsight export: a trace in the format of another tool.
#include "render/export/export.h"

#include "base/text.h"
#include "cli/event_options.h"
#include "cli/export_timeline.h"
#include "cli/output.h"
#include "render/report/print.h"
#include "session/event_input.h"
#include "session/parallel/division.h"

enum {
	OPTION_FORMAT = 0x300,
	OPTION_MAX_CONTEXTS,
	OPTION_MIN_DURATION,
	OPTION_MAX_SLICES,
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight export --format FORMAT -o PATH [OPTION]...\n"
		  "\n"
		  "Writes a trace for another tool. An earlier export is replaced only by a whole "
		  "one.\n"
		  "\n" },
	{ "--format FORMAT", OPTION_FORMAT, "One of these:" },
	{ .text = "          callgrind      Costs of functions, lines and calls, for KCachegrind\n"
		  "          ctf            Tracepoint events as a folder, for babeltrace2\n"
		  "          html           One page with a flame graph, functions and source\n"
		  "          lcov           Coverage of lines, functions and branches, for "
		  "genhtml\n"
		  "          llvm-profile   For llvm-profgen, and so for clang "
		  "-fprofile-sample-use\n"
		  "          perfetto       A timeline of calls and tracepoints, for "
		  "ui.perfetto.dev\n"
		  "          pprof          Call stacks, for go tool pprof\n"
		  "          sqlite         A database of functions, calls, stacks and "
		  "instructions\n" },
	{ "-o, --output PATH", 'o', "Where it goes" },
	{ "--module NAME", OPTION_MODULE,
	  "For lcov and llvm-profile: the program or library to cover;\n"
	  "may be repeated (all but the system's)" },
	{ "--max-contexts N", OPTION_MAX_CONTEXTS, "Call stacks to tell apart (2097152)" },
	{ "--min-duration D", OPTION_MIN_DURATION,
	  "For perfetto: sum up shorter calls. D is a time such as 10us, or\n"
	  "instructions if the trace has no times of calls; 0 for none" },
	{ "--max-slices N", OPTION_MAX_SLICES,
	  "Raise that until N slices are left (1000000 if it is not given)" },
	{ .text = "\n" },
	{ .group = event_rows },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight export --format lcov -o app.info && genhtml -o coverage app.info\n" },
	{ 0 },
};

struct arguments {
	struct event_input *input;
	const struct exporter *exporter;
	const char *path;
	uint64_t max_contexts; // 0 if it is not given
	bool filters_events;
	struct timeline_options timeline;
	bool has_min_duration;
};

static volatile sig_atomic_t caught_signal;

static void note_signal(int number)
{
	caught_signal = number;
}

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct arguments *arguments = context;
	if (option == OPTION_FORMAT)
		return exporter_find(value, &arguments->exporter, error);
	if (option == OPTION_MAX_CONTEXTS)
		return parse_count(value, 2, INT32_MAX, &arguments->max_contexts, error);
	arguments->filters_events |= option == 'e' || option == 'C' || option == OPTION_EXCLUDE ||
				     option == OPTION_WHERE;
	arguments->has_min_duration |= option == OPTION_MIN_DURATION;
	if (option == OPTION_MIN_DURATION)
		return parse_min_duration(value, &arguments->timeline, error);
	if (option == OPTION_MAX_SLICES)
		return parse_count(value, 1, UINT64_MAX, &arguments->timeline.max_slices, error);
	if (option != 'o')
		return event_input_take_option(arguments->input, option, value, error);
	arguments->path = value;
	return *value && strcmp(value, "-") != 0
		       ? 0
		       : fail(error, EINVAL, "an export cannot go to standard output; name a path");
}

static int export_events(const struct arguments *arguments, struct ptsight_error *error)
{
	struct event_input *input = arguments->input;
	TRY(event_input_open(input, error));
	struct export_job job = { input->source.name,	    input->source.reader.backend,
				  event_time_source(input), .events = &input->merge,
				  .filter = &input->filter, .is_cancelled = &caught_signal };
	output_catch_endings(note_signal); // so that nothing half written stays behind
	TRY(export_write_folder(arguments->exporter, &job, arguments->path, error));
	say("wrote %s (%s event%s)", arguments->path, COUNT_TEXT(job.event_count),
	    plural(job.event_count));
	event_input_warn(input, false);
	return 0;
}

static int check_input(const struct exporter *exporter, const struct session *session,
		       struct ptsight_error *error)
{
	if (session->source.setup.has_pt || exporter->takes_samples)
		return 0;
	return fail(error, ENODATA,
		    "the %s export needs a full trace, and %s has sampled branch stacks; record "
		    "with --backend pt or soft, or export to html, sqlite or llvm-profile",
		    exporter->name, session->source.name);
}

static void say_written(const struct export_job *job, const struct session *session)
{
	say("wrote %s%s%s%s", job->path, *job->remark ? " (" : "", job->remark,
	    *job->remark ? ")" : "");
	session_warn(session, job->summary);
	warn_of_contexts(session, &session->profile->tree);
	warn_of_lines(session);
}

static int export_flow(const struct arguments *arguments, struct ptsight_error *error)
{
	struct session *session = &arguments->input->session;
	struct export_job job = { .path = arguments->path,
				  .modules = session->modules.all.items,
				  .module_count = session->modules.all.count,
				  .warnings = &stderr_warnings };
	session->profile_options.max_contexts =
		arguments->max_contexts ? (uint32_t)arguments->max_contexts : DEFAULT_MAX_CONTEXTS;
	session->profile_options.with_tree = arguments->exporter->has_contexts;
	session->profile_options.with_instructions = arguments->exporter->has_instructions;
	session->shares_work = true;
	AUTO(temp_file) struct temp_file temp = { 0 };
	TRY(output_open(&temp, arguments->path, &export_kind, &session->input, error));
	TRY(session_open(session, error));
	TRY(check_input(arguments->exporter, session, error));

	AUTO(summary) struct summary summary = { 0 };
	TRY(session_read_with_pool(session, &summary, error));
	TRY(session_check(session, &summary, error));
	TRY(output_spare_session(&temp, session, error));
	job.trace_name = session->source.name;
	job.backend = session->trace->facts.backend;
	job.time_source = time_source(&summary);
	job.session = session;
	job.profile = session->profile;
	job.summary = &summary;
	job.file_path = *temp.path ? temp.path : NULL;
	TRY(arguments->exporter->write(&job, &temp.file, error));
	TRY(output_publish(&temp, error));
	say_written(&job, session);
	return 0;
}

static int run_export(const struct arguments *arguments, struct ptsight_error *error)
{
	const struct exporter *exporter = arguments->exporter;
	struct input_options *input = &arguments->input->session.input;
	input_use_default(input);
	TRY(output_spare(arguments->path, input->source.path, error));
	if (trace_is_at(arguments->path))
		return fail(error, EEXIST,
			    "%s is a trace; to export it name it with -i, and give -o another name",
			    arguments->path);
	if (!exporter->is_timeline)
		return (exporter_is_of_profile(exporter) ? export_flow : export_events)(arguments,
											error);
	struct timeline_options timeline = arguments->timeline;
	if (!timeline.max_slices && !arguments->has_min_duration)
		timeline.max_slices = DEFAULT_MAX_SLICES;
	return export_timeline(exporter, arguments->input, timeline, arguments->path, error);
}

/** Returns -1 if the options suit the format, or else the status to exit with. */
static int check_usage(const struct arguments *arguments, const char *command)
{
	const struct exporter *exporter = arguments->exporter;
	const struct event_input *input = arguments->input;
	if (!exporter)
		return say_usage(command, "name a format, as in --format html -o app.html");
	if (!arguments->path)
		return say_usage(command, "name the path of the %s export with -o", exporter->name);
	if ((arguments->has_min_duration || arguments->timeline.max_slices) &&
	    !exporter->is_timeline)
		return say_usage(command,
				 "--min-duration and --max-slices are for --format perfetto");
	if (exporter_is_of_profile(exporter) &&
	    (arguments->filters_events || input->filter.cpus.count))
		return say_usage(command,
				 "the %s export has no tracepoint events to filter; leave out "
				 "-e, --exclude, --where and -C",
				 exporter->name);
	if (input->session.modules.all.count && !exporter->takes_modules)
		return say_usage(command, "the %s export has every module; leave out --module",
				 exporter->name);
	if (arguments->max_contexts && !exporter->has_contexts)
		return say_usage(
			command,
			"the %s export has no tree of call stacks; leave out --max-contexts",
			exporter->name);
	return -1;
}

int command_export(int argc, char **argv)
{
	AUTO(event_input) struct event_input input = EVENT_INPUT_DEFAULTS;
	struct arguments arguments = { &input };
	int status = parse_options(&(struct syntax){ rows, take_option }, &arguments, argc, argv);
	if (status >= 0)
		return status;
	if (optind < argc)
		return say_usage(
			argv[0],
			"unexpected '%s'; name the format with --format, and the trace with -i",
			argv[optind]);
	if ((status = check_usage(&arguments, argv[0])) >= 0)
		return status;

	struct ptsight_error error;
	if (run_export(&arguments, &error) == 0)
		return EXIT_OK;
	say_failure(&error);
	return caught_signal ? EXIT_SIGNAL_BASE + caught_signal : EXIT_FAILED;
}
