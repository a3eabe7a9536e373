// ptsight export: a trace in the format of another tool.
#include "cli/export.h"

#include "base/text.h"
#include "cli/event_options.h"
#include "cli/output.h"
#include "cli/session_options.h"
#include "script/ctf/ctf.h"
#include "script/perfetto/timeline_job.h"
#include "session/parallel/division.h"

#define DEFAULT_MAX_SLICES 1000000

// These two are written as the trace is read, and not from its summary.
static const struct exporter ctf = { "ctf" }, perfetto = { "perfetto", perfetto_is_at };

static const struct exporter *const exporters[] = {
	&callgrind_exporter,	&ctf,	   &html_exporter,  &lcov_exporter,
	&llvm_profile_exporter, &perfetto, &pprof_exporter, &sqlite_exporter,
};

static int take_format(void *field, const char *name, struct ptsight_error *error)
{
	const struct exporter **exporter = field;
	char names[128] = "";
	for (size_t i = 0; i < ARRAY_SIZE(exporters); i++) {
		*exporter = exporters[i];
		if (strcmp(name, exporters[i]->name) == 0)
			return 0;
		snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s%s",
			 i ? ", " : "", exporters[i]->name);
	}
	return fail(error, EINVAL, "there is no format '%s'; use %s", name, names);
}

static bool is_export(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(exporters); i++)
		if (exporters[i]->is_at && exporters[i]->is_at(path))
			return true;
	return false;
}

const struct output_kind export_kind = { "file of an export", is_export, .keeps_others = true };

struct arguments {
	struct event_input input;
	const struct exporter *exporter;
	const char *path;
	struct timeline_options timeline;
};

static void auto_arguments(struct arguments *arguments)
{
	auto_event_input(&arguments->input);
}

static volatile sig_atomic_t caught_signal;

static void note_signal(int number)
{
	caught_signal = number;
}

static int take_min_duration(void *field, const char *text, struct ptsight_error *error)
{
	struct timeline_options *options = field;
	options->axis =
		parse_time_with_unit(text, &options->min_duration) ? AXIS_TIME : AXIS_INSTRUCTIONS;
	if (options->axis == AXIS_TIME)
		return 0;
	char *end;
	double amount = strtod(text, &end);
	if (end != text && !*end && amount >= 0 && amount <= MAX_DURATION &&
	    (double)(options->min_duration = (uint64_t)amount) == amount)
		return 0;
	return fail(
		error, EINVAL,
		"'%s' is neither a time in ns, us, ms or s, such as 10us, nor a whole number of "
		"instructions",
		text);
}

static int take_path(void *path, const char *value, struct ptsight_error *error)
{
	*(const char **)path = value;
	return *value && strcmp(value, "-") != 0
		       ? 0
		       : fail(error, EINVAL, "an export cannot go to standard output; name a path");
}

#define OPTIONS struct arguments
static const struct option_row rows[] = {
	{ .text = "usage: ptsight export --format FORMAT -o PATH [OPTION]...\n"
		  "\n"
		  "Writes a trace for another tool. An earlier export is replaced only by a whole "
		  "one.\n"
		  "\n" },
	{ "--format FORMAT", WORD(exporter, take_format), "One of these:" },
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
	{ "-o, --output PATH", CALL(path, take_path), "Where it goes" },
	{ "--module NAME", TEXTS(input.session.display.modules.all),
	  "For html, lcov and llvm-profile: the program or library to cover;\n"
	  "may be repeated (for the last two, all but the system's)" },
	{ "--symbol NAME", TEXTS(input.session.display.symbols.all),
	  "For html: only this function, and the stacks through it" },
	{ "--native", FLAG(input.session.is_native), NATIVE_HELP },
	{ "--max-contexts N", COUNT(input.session.profile_options.max_contexts, 2, INT32_MAX),
	  "Call stacks to tell apart (2097152)" },
	{ "--min-duration D", CALL(timeline, take_min_duration),
	  "For perfetto: sum up shorter calls. D is a time such as 10us, or\n"
	  "instructions if the trace has no times of calls; 0 for none" },
	{ "--max-slices N", COUNT(timeline.max_slices, 1, UINT64_MAX),
	  "Raise that until N slices are left (1000000 if it is not given)" },
	{ .text = "\n" },
	{ GROUP(input, event_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight export --format lcov -o app.info && genhtml -o coverage app.info\n" },
	{ 0 },
};

static int export_events(struct arguments *arguments, struct ptsight_error *error)
{
	struct ctf_job job = { &arguments->input, &caught_signal };
	TRY(event_input_open(job.input, error));
	output_catch_endings(note_signal); // so that nothing half written stays behind
	TRY(ctf_export(&job, arguments->path, error));
	say("wrote %s (%s event%s)", arguments->path, COUNT_TEXT(job.event_count),
	    plural(job.event_count));
	event_input_warn(job.input, false);
	return 0;
}

static int export_timeline(struct arguments *arguments, struct ptsight_error *error)
{
	struct event_input *input = &arguments->input;
	struct timeline_job job = { input, arguments->timeline };

	input->merge.catalogue.wants_syscalls = true;
	TRY(event_input_open_any(input, error));
	event_input_share_with_session(input);
	input->session.shares_work = true;

	AUTO(temp_file) struct temp_file temp = { 0 };
	TRY(output_open(&temp, arguments->path, &export_kind, &input->session.input, error));
	TRY(perfetto_write(&job, temp.file, error));
	TRY(output_spare_session(&temp, &input->session, error));
	TRY(output_publish(&temp, error));
	if (!catalogue_is_empty(&input->merge.catalogue))
		event_input_warn(input, source_has_flow(&input->source));
	say("wrote %s (%s slice%s, %s event%s); open it at ui.perfetto.dev", arguments->path,
	    COUNT_TEXT(job.slice_count), plural(job.slice_count), COUNT_TEXT(job.event_count),
	    plural(job.event_count));
	return 0;
}

static int check_input(const struct exporter *exporter, const struct session *session,
		       struct ptsight_error *error)
{
	if (session->source.setup.has_pt || session_is_of_saved(session) || exporter->takes_samples)
		return 0;
	return fail(error, ENODATA,
		    "the %s export needs a full trace, and %s has sampled branch stacks; record "
		    "with --backend pt or soft, or export to html, sqlite or llvm-profile",
		    exporter->name, session->source.name);
}

int export_summary(struct session *session, const struct exporter *exporter, const char *path,
		   struct ptsight_error *error)
{
	session->profile_options.needs = (exporter->has_contexts ? NEEDS_TREE : 0) |
					 (exporter->has_instructions ? NEEDS_INSTRUCTIONS : 0);
	session->profile_options.roots = exporter->is_report ? ROOTS_THREADS_WITH_ROOM : ROOTS_NONE;
	session->may_view_scripts = exporter->is_report;
	session->shares_work = true;
	session->input.source.takes_profile = exporter->has_contexts;
	AUTO(temp_file) struct temp_file temp = { 0 };
	TRY(output_open(&temp, path, &export_kind, &session->input, error));
	TRY(session_open(session, error));
	TRY(check_input(exporter, session, error));

	AUTO(summary) struct summary summary = { 0 };
	TRY(session_read_with_pool(session, &summary, error));
	TRY(session_check(session, &summary, error));
	if (!exporter->takes_rows && exporter->has_contexts)
		TRY(summary_check_tree(&summary, error));
	TRY(output_spare_session(&temp, session, error));
	struct export_job job = { &summary, &session->display, temp.file,
				  *temp.path ? temp.path : NULL, path };
	TRY(exporter->write(&job, error));
	TRY(output_publish(&temp, error));
	say(*job.remark ? "wrote %s (%s)" : "wrote %s", job.path, job.remark);
	session_warn(session, &summary);
	warn_of_contexts(&summary, &stderr_warnings);
	warn_of_lines(&summary, &stderr_warnings);
	return 0;
}

int export_check_path(struct input_options *input, const char *path, struct ptsight_error *error)
{
	input_use_default(input);
	TRY(output_spare(path, input->source.path, error));
	return trace_is_at(path) ? fail(error, EEXIST,
					"%s is a trace; to export it name it with -i, and give -o "
					"another name",
					path)
				 : 0;
}

static int run_export(struct arguments *arguments, struct ptsight_error *error)
{
	struct session *session = &arguments->input.session;
	TRY(export_check_path(&session->input, arguments->path, error));
	return arguments->exporter == &ctf ? export_events(arguments, error)
	       : arguments->exporter == &perfetto
		       ? export_timeline(arguments, error)
		       : export_summary(session, arguments->exporter, arguments->path, error);
}

/** Fails unless the options suit the format. */
static int check_usage(const struct command_line *line, const struct arguments *arguments,
		       struct ptsight_error *error)
{
	const struct exporter *exporter = arguments->exporter;
	if (!exporter)
		return misuse(error, "name a format, as in --format html -o app.html");
	if (!arguments->path)
		return misuse(error, "name the path of the %s export with -o", exporter->name);
	if (count_given(line, " min-duration max-slices ") && exporter != &perfetto)
		return misuse(error, "--min-duration and --max-slices are for --format perfetto");
	if (exporter->write &&
	    (count_given(line, " event exclude where ") || arguments->input.filter.cpus.count))
		return misuse(error,
			      "the %s export has no tracepoint events to filter; leave out "
			      "-e, --exclude, --where and -C",
			      exporter->name);
	if (count_given(line, " module ") && !exporter->takes_modules)
		return misuse(error, "the %s export has every module; leave out --module",
			      exporter->name);
	if (count_given(line, " symbol native ") && !exporter->is_report)
		return misuse(error, "--symbol and --native are for --format html");
	if (count_given(line, " max-contexts ") && !exporter->has_contexts)
		return misuse(error,
			      "the %s export has no tree of call stacks; leave out --max-contexts",
			      exporter->name);
	return 0;
}

static int command_export(struct command_line *line, struct ptsight_error *error)
{
	AUTO(arguments) struct arguments arguments = { EVENT_INPUT_DEFAULTS };
	TRY(parse_options(line, &arguments, error));
	TRY(check_usage(line, &arguments, error));
	if (!count_given(line, " min-duration max-slices "))
		arguments.timeline.max_slices = DEFAULT_MAX_SLICES;
	if (run_export(&arguments, error) == 0)
		return EXIT_OK;
	say_failure(error);
	return caught_signal ? EXIT_SIGNAL_BASE + caught_signal : EXIT_FAILED;
}

const struct command export_command = { "export", "Write a trace in the format of another tool",
					rows, command_export,
					"name the format with --format, and the trace with -i" };
