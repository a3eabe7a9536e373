// ptsight report and merge: the profile of a stored trace, or of its shards.
#include <ctype.h>

#include "analysis/analyses.h"
#include "cli/output.h"
#include "cli/session_options.h"
#include "render/report/print.h"
#include "result/history.h"
#include "result/saved_profiles.h"
#include "result/script_view.h"
#include "script/flow/script.h"
#include "session/parallel/division.h"

#define MIN_STACK 3 // one frame at each end of [...]

struct report {
	struct session session;
	const char *views[MAX_ANALYSES]; // by analysis: its option's value, or NULL if that is not
					 // given
	struct history_settings history;
	bool orders_branches;
	struct shard_choice shard; // to write, or zeros
	const char *shard_path;
};

static void auto_report(struct report *report)
{
	auto_session(&report->session);
}

/** --sort takes the keys of branches, and those of functions. */
static int take_any_order(void *field, const char *value, struct ptsight_error *error)
{
	struct report *report = field;
	static const char *const names[] = { "mispredicts", "cycles", "count" };
	for (enum branch_order order = 0; order < ARRAY_SIZE(names); order++) {
		if (*value && strncmp(value, names[order], MAX(strlen(value), 3)) == 0) {
			report->session.display.branch_order = order;
			report->orders_branches = true;
			return 0;
		}
	}
	int status = take_order(&report->session.display.ranking, value, error);
	return status < 0 ? add_remedy(error, "for --branches, take mispredicts, cycles or count")
			  : 0;
}

static int take_itrace(void *field, const char *value, struct ptsight_error *error)
{
	struct history_settings *history = field;
	struct itrace itrace = { .period = history->period, .last_branches = history->depth };
	TRY(parse_itrace(&itrace, value, error));
	history->period = itrace.period;
	history->depth = itrace.last_branches;
	if (itrace.period_is_ns || itrace.last_branches > MAX_HISTORY_BRANCHES)
		return fail(error, EINVAL,
			    "a report needs a period in instructions and at most %d branches, as "
			    "in i1000il32",
			    MAX_HISTORY_BRANCHES);
	return 0;
}

static int take_shard(void *shard, const char *value, struct ptsight_error *error)
{
	char *end;
	unsigned long number = strtoul(value, &end, 10);
	unsigned long count =
		isdigit((unsigned char)*value) && *end == '/' && isdigit((unsigned char)end[1])
			? strtoul(end + 1, &end, 10)
			: 0;
	if (*end || !number || number > count || count > MAX_SHARDS)
		return fail(error, EINVAL, "'%s' is not K/N with 1 <= K <= N <= %d, such as 3/8",
			    value, MAX_SHARDS);
	*(struct shard_choice *)shard = (struct shard_choice){ (uint32_t)number, (uint32_t)count };
	return 0;
}

#define OPTIONS struct report
static struct option_row analysis_rows[MAX_ANALYSES];

__attribute__((constructor)) static void give_analyses_their_options(void)
{
	for (size_t i = 0; analyses[i]; i++) {
		analysis_rows[i] = (struct option_row){ analyses[i]->option, TEXT(views[0]),
							analyses[i]->help };
		analysis_rows[i].binding.offset += i * sizeof(MEMBER(views[0]));
	}
}

static const struct option_row filter_rows[] = {
	{ GROUP(session, measure_rows) },
	{ "--sort KEY", WORD_WITH_ALL(take_any_order), SORT_HELP },
	{ GROUP(session, session_rows) },
	{ 0 },
};

static const struct option_row view_rows[] = {
	{ ROWS(analysis_rows) },
	{ "--min-percent P", DECIMAL(session.display.min_percent, 100),
	  "Leave out smaller parts of the tree (0.1)" },
	{ "--max-stack N", COUNT(session.display.max_stack, MIN_STACK, UINT32_MAX),
	  "Frames to a stack; the middle becomes [...] (256)" },
	{ "--max-contexts N", COUNT(session.profile_options.max_contexts, 2, INT32_MAX),
	  "Call stacks to tell apart, at up to 100 bytes each (2097152)" },
	{ "--inverted", FLAG(history.is_inverted),
	  "In the branch history, the oldest branch first" },
	{ "--itrace=iNilM", CALL(history, take_itrace),
	  "For that, of a full trace: M branches every N instructions" },
	{ "--predict", FLAG(session.profile_options.predicts),
	  "Predictions by a model, for a trace that has none" },
	{ "--stdio", { 0 } },
	{ "--no-children", { 0 }, "For perf's users: they are implied" },
	{ 0 },
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight report [OPTION]...\n"
		  "\n"
		  "Shows the exact profile of a trace, by default " DEFAULT_TRACE ": functions by\n"
		  "overhead, with their sampled CPU time, their calls and their own and total "
		  "instructions.\n"
		  "Where the program mostly waited, it shows where. -i also takes its own saved "
		  "JSON.\n"
		  "\n" },
	{ ROWS(view_rows) },
	{ "--shard K/N", CALL(shard, take_shard),
	  "Decode only the Kth of N shares, for ptsight merge" },
	{ "-o, --output FILE", TEXT(shard_path),
	  "Where that shard goes, if not to standard output" },
	{ ROWS(filter_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight report --symbol malloc --watch parser.c:42\n" },
	{ 0 },
};

static const struct option_row merge_rows[] = {
	{ .text = "usage: ptsight merge [OPTION]... FILE...\n"
		  "\n"
		  "Joins the shards of one trace, from report --shard K/N, into its exact report.\n"
		  "It reads the trace where the shards found it, or at -i.\n"
		  "For --tree, --folded, --inline or --watch, the shards must be made with the "
		  "same.\n"
		  "\n"
		  "Or adds up the profiles of many runs and hosts, from report --json or merge "
		  "--json,\n"
		  "and matches their functions by build ID. Then it takes only --symbol, "
		  "--module,\n"
		  "--by, --sort, --limit and --json.\n"
		  "\n" },
	{ ROWS(view_rows) },
	{ ROWS(filter_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight report --shard 1/2 -o a; ptsight report --shard 2/2 -o b; ptsight "
		  "merge a b\n" },
	{ 0 },
};

static void show(struct report *report, const struct analysis *analysis, const char *value)
{
	*profile_options_choose(&report->session.profile_options, analysis) =
		(struct analysis_choice){ analysis, value,
					  analysis == &history_analysis ? &report->history : NULL,
					  true };
}

static bool shows(const struct report *report, const struct analysis *analysis)
{
	return choices_show(&report->session.profile_options.analyses, analysis);
}

static int print_report(const struct session *session, const struct summary *summary,
			struct ptsight_error *error)
{
	TRY(session_check(session, summary, error));
	TRY(report_print(stdout, &session->display, &session->profile_options.analyses, summary,
			 error));
	if (session->display.json)
		json_end_document(&(struct json_writer){ stdout });
	return finish_output(stdout, error);
}

/** Writes a shard to @path, or else to stdout. */
static int write_shard(const struct session *session, struct shard_choice choice, const char *path,
		       struct ptsight_error *error)
{
	static const struct output_kind shards = { "shard", shard_is_at };
	AUTO(vector) struct names watches = { 0 };
	AUTO(range_worker) struct range_worker worker = RANGE_WORKER_CLOSED;
	AUTO(temp_file) struct temp_file temp = { 0 };
	TRY(session_open_worker(session, &watches, &worker, error));
	if (path)
		TRY(output_open(&temp, path, &shards, &session->input, error));
	int status =
		shard_write(&worker, choice, session->progress, path ? temp.file : stdout, error);
	progress_end(session->progress);
	TRY(status);
	return path ? temp_file_publish(&temp, error) : finish_output(stdout, error);
}

static int merge_profiles(const struct session *session, const struct names *paths,
			  struct ptsight_error *error)
{
	vector_each(path, &paths->all)
		if (trace_is_at(*path))
			return fail(
				error, EINVAL,
				"%s is a trace; first make a profile of it with report --json, or "
				"shards with report --shard K/N",
				*path);
	AUTO(summary) struct summary summary = { 0 };
	TRY(saved_profiles_add_up(&summary, paths, session->display.ranking,
				  session->display.warnings, error));
	TRY(print_report(session, &summary, error));
	session_warn(session, &summary);
	return 0;
}

static int run_report(struct report *report, struct shards *shards, struct ptsight_error *error)
{
	struct session *session = &report->session;
	TRY(session_open(session, error));
	AUTO(summary) struct summary summary = { 0 };
	TRY(shards ? session_read_shards(session, shards, &summary, error)
		   : session_read_with_pool(session, &summary, error));
	int status = print_report(session, &summary, error);
	if (status != -ESTALE)
		session_warn(session, &summary);
	if (status == 0)
		summary_suggest_names(&summary, session->display.warnings);
	if (status == 0 && session->display.branch_order == BY_CYCLES && !summary.facts.has_cycles)
		say("the branches are ranked by count: %s", why_no_cycles(&summary));
	return status;
}

/** Fails if --by or --sort would have nothing to rank. */
static int settle_ranking(struct report *report, struct ptsight_error *error)
{
	const struct analysis_choices *choices = &report->session.profile_options.analyses;
	struct ranking *ranking = &report->session.display.ranking;
	enum ranked ranked =
		report->session.display.json || !choices->count ? RANKED_FULLY : RANKED_OTHERWISE;
	choices_each(choice, choices)
		if (choice->is_shown)
			ranked = MAX(ranked, choice->analysis->ranked);
	if (ranking->has_order && ranked != RANKED_FULLY)
		return fail(
			error, EINVAL,
			"--sort %s orders functions, threads or the tree, and this report has none",
			sort_order_name(ranking->order));
	if (ranking->measure && ranked == RANKED_OTHERWISE)
		return fail(error, EINVAL,
			    "--by ranks functions, threads, lines or the tree, and this report has "
			    "none");
	if (shows(report, &timing_analysis) && shows(report, &inline_analysis))
		return fail(error, EINVAL,
			    "--timing times calls and not lines; ask for --inline separately");
	if (shows(report, &timing_analysis) ||
	    (shows(report, &slowest_analysis) && ranked == RANKED_OTHERWISE))
		return rank_by_call_times(ranking, error);
	if (shows(report, &folded_analysis) && !ranking->measure)
		ranking->measure = MEASURE_INSTRUCTIONS;
	return 0;
}

/** Chooses the analyses, and refuses options that do not go together. */
static int settle(const struct command_line *line, struct report *report,
		  struct ptsight_error *error)
{
	struct session *session = &report->session;
	session->shares_work = session->may_view_scripts = true;
	for (size_t i = 0; analyses[i]; i++)
		if (report->views[i])
			show(report, analyses[i], report->views[i]);
	if (session->profile_options.predicts && !shows(report, &history_analysis))
		show(report, &branches_analysis, NULL);
	bool by_thread = shows(report, &threads_analysis);
	if (shows(report, &folded_analysis) &&
	    (session->display.json || session->watches.all.count ||
	     session->profile_options.analyses.count > 1u + by_thread))
		return misuse(error, "--folded prints only stacks; ask for the rest separately");
	if (shows(report, &tree_analysis) || shows(report, &folded_analysis))
		session->profile_options.roots = by_thread ? ROOTS_THREADS : ROOTS_PROGRAMS;
	session->display.shows_threads = by_thread;
	if (report->orders_branches && !shows(report, &branches_analysis))
		return misuse(error, "that key of --sort ranks branches, so add --branches");
	TRY(AS_MISUSE(settle_ranking(report, error), error));
	if (count_given(line, " itrace inverted ") && !shows(report, &history_analysis))
		return misuse(error, "--itrace and --inverted are for --branch-history");
	return 0;
}

static int command_report(struct command_line *line, struct ptsight_error *error)
{
	AUTO(report) struct report report = { command_session() };
	struct session *session = &report.session;
	TRY(parse_options(line, &report, error));
	if (report.shard_path && !report.shard.count)
		return misuse(error, "-o is for --shard; to keep a report, redirect it");
	if (report.shard.count && !report.shard_path && isatty(STDOUT_FILENO))
		return misuse(error, "a shard is no text, so name its file with -o");
	TRY(settle(line, &report, error));

	input_use_default(&session->input);
	session->input.source.takes_profile = !report.shard.count;
	report.shard.unit = session->input.range_bytes;
	return report.shard.count ? write_shard(session, report.shard, report.shard_path, error)
				  : run_report(&report, NULL, error);
}

const struct command report_command = {
	"report", "Show the functions, callers, call tree and watches of a trace", rows,
	command_report, "name a trace with -i"
};

static int merge_shards(struct report *report, const struct names *paths,
			struct ptsight_error *error)
{
	AUTO(shards) struct shards shards = { 0 };
	vector_each(path, &paths->all)
		TRY(shards_add(&shards, *path, error));
	struct input_options *input = &report->session.input;
	const char *trace = shards_trace_path(&shards);
	if (!input_is_named(input) && access(trace, R_OK) < 0)
		return fail(error, ENOENT,
			    "the shards need their trace, which is not at '%s'; name it with -i",
			    trace);
	if (!input_is_named(input))
		input->source.path = trace;
	return run_report(report, &shards, error);
}

static int command_merge(struct command_line *line, struct ptsight_error *error)
{
	AUTO(report) struct report report = { command_session() };
	AUTO(vector) struct names paths = { 0 };
	TRY(parse_operands(line, &report, &paths, error));
	TRY(settle(line, &report, error));
	if (!paths.all.count)
		return misuse(error, "name the shards, or the profiles, to merge");

	vector_each(path, &paths.all)
		if (shard_is_at(*path))
			return merge_shards(&report, &paths, error);
	if (count_given(line, NULL) >
		    count_given(line, " symbol module by sort limit full-names json ") &&
	    access(*paths.all.items, R_OK) == 0)
		return misuse(error,
			      "%s is no shard, and profiles take only --symbol, --module, "
			      "--by, --sort, --limit and --json",
			      *paths.all.items);
	return merge_profiles(&report.session, &paths, error);
}

const struct command merge_command = { "merge",
				       "Join the shards of a trace, or the profiles of many runs",
				       merge_rows, command_merge };
