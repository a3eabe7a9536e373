// ptsight report and merge: the profile of a stored trace, or of its shards.
#include <ctype.h>

#include "cli/output.h"
#include "cli/session_options.h"
#include "render/report/print.h"
#include "render/script/script.h"
#include "session/parallel/division.h"
#include "session/saved_profiles.h"

#define DEFAULT_MIN_PERCENT 0.1
#define DEFAULT_HISTORY_PERCENT 0.5
#define DEFAULT_HISTORY_DEPTH 32
#define MIN_STACK 3 // one frame at each end of [...]

enum {
	OPTION_TREE = 0x300,
	OPTION_MIN_PERCENT,
	OPTION_FOLDED,
	OPTION_MAX_STACK,
	OPTION_MAX_CONTEXTS,
	OPTION_THREADS,
	OPTION_INLINE,
	OPTION_BRANCHES,
	OPTION_BRANCH_HISTORY,
	OPTION_INVERTED,
	OPTION_ITRACE,
	OPTION_PREDICT,
	OPTION_CALL_TIMES,
	OPTION_SLOWEST,
	OPTION_SHARD,
	OPTION_AS_IN_PERF, // what perf's users type, and what is so anyway
};

static const struct option_row view_rows[] = {
	{ "--tree", OPTION_TREE, "The call tree" },
	{ "--min-percent P", OPTION_MIN_PERCENT, "Leave out smaller parts of the tree (0.1)" },
	{ "--folded", OPTION_FOLDED, "One line for each call stack, for flame graphs" },
	{ "--max-stack N", OPTION_MAX_STACK, "Frames to a stack; the middle becomes [...] (256)" },
	{ "--max-contexts N", OPTION_MAX_CONTEXTS,
	  "Call stacks to tell apart, at up to 100 bytes each (2097152)" },
	{ "--branches", OPTION_BRANCHES,
	  "Each branch, with its count, mispredicts and cycles; --sort then\n"
	  "takes mispredicts (the default), cycles or count" },
	{ "--branch-history", OPTION_BRANCH_HISTORY,
	  "The branches that lead to each place, merged into chains" },
	{ "--inverted", OPTION_INVERTED, "In those chains, the oldest branch first" },
	{ "--itrace=iNilM", OPTION_ITRACE,
	  "For that, of a full trace: M branches every N instructions" },
	{ "--predict", OPTION_PREDICT, "Predictions by a model, for a trace that has none" },
	{ "--timing", OPTION_CALL_TIMES,
	  "Wall time per call: minimum, median, 99th percentile, maximum" },
	{ "--slowest NAME", OPTION_SLOWEST,
	  "The slowest calls of this function, and what each did" },
	{ "--threads", OPTION_THREADS, "Figures for each process and thread" },
	{ "--inline", OPTION_INLINE, "Figures for each source line, with its inlined frames" },
	{ "--stdio", OPTION_AS_IN_PERF },
	{ "--no-children", OPTION_AS_IN_PERF, "For perf's users: they are implied" },
	{ 0 },
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight report [OPTION]...\n"
		  "\n"
		  "Shows the exact profile of a trace, by default " DEFAULT_TRACE ": functions by\n"
		  "overhead, with their sampled CPU time, their calls and their own and total "
		  "instructions.\n"
		  "Where the program mostly waited, it shows where.\n"
		  "\n" },
	{ .group = view_rows },
	{ "--shard K/N", OPTION_SHARD, "Decode only the Kth of N shares, for ptsight merge" },
	{ "-o, --output FILE", 'o', "Where that shard goes, if not to standard output" },
	{ .group = session_rows },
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
	{ .group = view_rows },
	{ .group = session_rows },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight report --shard 1/2 -o a; ptsight report --shard 2/2 -o b; ptsight "
		  "merge a b\n" },
	{ 0 },
};

struct report {
	struct session *session;
	bool tree, folded, threads, inlined, branches, history, timing;
	bool has_order, has_itrace;
	enum branch_order order;
	struct itrace itrace;
	double history_percent;
	struct tree_style style;
	uint64_t max_contexts;
	struct shard_choice shard; // to write, or zeros
	const char *shard_path;
	struct shards *shards; // to join, or NULL
	bool needs_trace;      // by some option
};

/** --sort takes the keys of branches, and those of functions. */
static int take_order(struct report *report, const char *value, struct ptsight_error *error)
{
	static const char *const names[] = { "mispredicts", "cycles", "count" };
	for (enum branch_order order = 0; order < ARRAY_SIZE(names); order++) {
		if (*value && strncmp(value, names[order], MAX(strlen(value), 3)) == 0) {
			report->order = order;
			report->has_order = true;
			return 0;
		}
	}
	int status = session_take_option(report->session, OPTION_SORT, value, error);
	return status < 0 ? add_remedy(error, "for --branches, take mispredicts, cycles or count")
			  : 0;
}

static int take_itrace(struct itrace *itrace, const char *value, struct ptsight_error *error)
{
	TRY(parse_itrace(itrace, value, error));
	if (itrace->period_is_ns || itrace->last_branches > MAX_HISTORY_BRANCHES)
		return fail(error, EINVAL,
			    "a report needs a period in instructions and at most %d branches, as "
			    "in i1000il32",
			    MAX_HISTORY_BRANCHES);
	return 0;
}

static int take_shard(struct shard_choice *shard, const char *value, struct ptsight_error *error)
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
	*shard = (struct shard_choice){ (uint32_t)number, (uint32_t)count };
	return 0;
}

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct report *report = context;
	report->tree |= option == OPTION_TREE;
	report->folded |= option == OPTION_FOLDED;
	report->threads |= option == OPTION_THREADS;
	report->inlined |= option == OPTION_INLINE;
	report->branches |= option == OPTION_BRANCHES;
	report->history |= option == OPTION_BRANCH_HISTORY;
	report->session->profile_options.predicts |= option == OPTION_PREDICT;
	report->session->profile_options.history_is_inverted |= option == OPTION_INVERTED;
	report->has_itrace |= option == OPTION_ITRACE;
	report->timing |= option == OPTION_CALL_TIMES;
	report->session->profile_options.times_calls |=
		option == OPTION_CALL_TIMES || option == OPTION_SLOWEST;
	report->needs_trace |= option != OPTION_SYMBOL && option != OPTION_MODULE &&
			       option != OPTION_LIMIT && option != OPTION_JSON &&
			       option != OPTION_BY && option != OPTION_SORT;
	if (option == 'o') {
		report->shard_path = value;
		return 0;
	}
	if (option == OPTION_SHARD)
		return take_shard(&report->shard, value, error);
	if (option == OPTION_SLOWEST)
		report->session->profile_options.slowest = value;
	if (option == OPTION_SORT)
		return take_order(report, value, error);
	if (option == OPTION_ITRACE)
		return take_itrace(&report->itrace, value, error);
	if (option == OPTION_MIN_PERCENT)
		return parse_decimal(value, 0, 100, &report->style.min_percent, error);
	if (option == OPTION_MAX_STACK)
		return parse_count(value, MIN_STACK, UINT32_MAX, &report->style.max_stack, error);
	if (option == OPTION_MAX_CONTEXTS)
		return parse_count(value, 2, INT32_MAX, &report->max_contexts, error);
	return option < OPTION_TREE ? session_take_option(report->session, option, value, error)
				    : 0;
}

static int print_as_json(const struct report *report, const struct summary *summary,
			 struct ptsight_error *error)
{
	struct json_writer json = { stdout };
	print_json_report(&json, report->session, summary);
	if (report->tree)
		TRY(print_json_tree(&json, report->session, summary, &report->style, error));
	if (report->inlined)
		TRY(print_inline(stdout, report->session, summary, error));
	if (report->branches || report->history)
		json_put_text(&json, "prediction_source",
			      prediction_source(report->session->profile));
	if (report->branches)
		TRY(print_branches(stdout, report->session, report->order, error));
	if (report->history)
		TRY(print_history(stdout, report->session, report->history_percent, error));
	if (report->session->profile_options.slowest)
		TRY(print_slowest(stdout, report->session, summary, error));
	json_end_document(&json);
	return 0;
}

static int print_as_text(const struct report *report, const struct summary *summary,
			 struct ptsight_error *error)
{
	const struct session *session = report->session;
	print_heading(stdout, session, summary);
	if (report->branches || report->history)
		print_prediction_line(stdout, session);
	if (report->threads)
		TRY(print_threads(stdout, summary, error));
	if (report->tree)
		TRY(print_tree(stdout, session, summary, &report->style, error));
	if (report->inlined)
		TRY(print_inline(stdout, session, summary, error));
	if (report->branches)
		TRY(print_branches(stdout, session, report->order, error));
	if (report->history)
		TRY(print_history(stdout, session, report->history_percent, error));
	if (report->timing)
		print_timing(stdout, session, summary);
	if (session->profile_options.slowest)
		TRY(print_slowest(stdout, session, summary, error));
	if (!report->threads && !report->tree && !report->inlined && !report->branches &&
	    !report->history && !session->profile_options.times_calls)
		print_profile(stdout, session, summary);
	print_watches(stdout, session, summary);
	return 0;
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

static int merge_profiles(struct session *session, const struct names *paths,
			  struct ptsight_error *error)
{
	AUTO(summary) struct summary summary = { 0 };
	TRY(read_profiles(session, paths, NULL, &summary, error));
	TRY(session_check(session, &summary, error));
	if (session->json) {
		struct json_writer json = { stdout };
		print_json_report(&json, session, &summary);
		json_end_document(&json);
	} else {
		print_heading(stdout, session, &summary);
		print_profile(stdout, session, &summary);
	}
	session_warn(session, &summary);
	return finish_output(stdout, error);
}

static int run_report(const struct report *report, struct ptsight_error *error)
{
	struct session *session = report->session;
	TRY(session_open(session, error));
	if (!session->source.setup.has_pt && (report->tree || report->folded || report->inlined))
		return fail(error, ENODATA,
			    "--tree, --folded and --inline need a full trace, and %s "
			    "has sampled branch stacks; see report --branches",
			    session->source.name);
	AUTO(summary) struct summary summary = { 0 };
	TRY(report->shards ? session_read_shards(session, report->shards, &summary, error)
			   : session_read_with_pool(session, &summary, error));
	int status = session_check(session, &summary, error);
	if (status == 0 && session->profile_options.times_calls)
		status = check_fine_time(session->trace, error);
	if (status == 0 && report->folded)
		status = print_folded(stdout, session, &summary, &report->style, error);
	else if (status == 0)
		status = (session->json ? print_as_json : print_as_text)(report, &summary, error);
	status = status < 0 ? status : finish_output(stdout, error);
	if (status != -ESTALE)
		session_warn(session, &summary);
	if (status == 0 && report->order == BY_CYCLES && !session->trace->facts.has_cycles)
		say("the branches are ranked by count: %s", why_no_cycles(session->trace));
	return status;
}

/** Fails if --by or --sort would have nothing to rank. */
static int settle_ranking(const struct report *report, struct ptsight_error *error)
{
	const struct profile_options *chosen = &report->session->profile_options;
	struct ranking *ranking = &report->session->profile_options.ranking;
	bool has_table =
		report->tree || report->threads || report->timing || report->session->json ||
		!(report->inlined || report->branches || report->history || chosen->slowest);
	if (ranking->has_order && !has_table)
		return fail(
			error, EINVAL,
			"--sort %s orders functions, threads or the tree, and this report has none",
			sort_order_name(ranking->order));
	if (ranking->measure && !has_table && !report->inlined)
		return fail(error, EINVAL,
			    "--by ranks functions, threads, lines or the tree, and this report has "
			    "none");
	if (report->timing && report->inlined)
		return fail(error, EINVAL,
			    "--timing times calls and not lines; ask for --inline separately");
	if (report->timing || (chosen->slowest && !has_table && !report->inlined))
		return rank_by_call_times(ranking, error);
	if (report->folded && !ranking->measure)
		ranking->measure = MEASURE_INSTRUCTIONS;
	return 0;
}

/** Works out what the options ask of the session. Returns -1, or the status to exit with. */
static int settle(struct report *report, const char *command)
{
	struct session *session = report->session;
	if (report->folded && (session->json || report->tree || report->threads ||
			       report->inlined || report->branches || report->history ||
			       session->watches.all.count || session->profile_options.times_calls))
		return say_usage(command,
				 "--folded prints only stacks; ask for the rest separately");

	report->branches |= session->profile_options.predicts && !report->history;
	if (report->has_order && !report->branches)
		return say_usage(command, "that key of --sort ranks branches, so add --branches");
	struct ptsight_error error;
	if (settle_ranking(report, &error) < 0)
		return say_usage(command, "%s", error.message);
	if ((report->has_itrace || session->profile_options.history_is_inverted) &&
	    !report->history)
		return say_usage(command, "--itrace and --inverted are for --branch-history");

	session->profile_options.with_branches = report->branches;
	session->profile_options.history_period = report->itrace.period;
	if (report->history)
		session->profile_options.history_depth = report->itrace.last_branches
								 ? report->itrace.last_branches
								 : DEFAULT_HISTORY_DEPTH;
	report->history_percent = report->style.min_percent >= 0 ? report->style.min_percent
				  : session->json		 ? 0
								 : DEFAULT_HISTORY_PERCENT;
	if (report->style.min_percent < 0)
		report->style.min_percent = session->json ? 0 : DEFAULT_MIN_PERCENT;
	session->profile_options.with_tree = report->tree || report->folded;
	session->profile_options.max_contexts = (uint32_t)report->max_contexts;
	session->profile_options.slowest_limit = session->limit;
	session->profile_options.with_instructions = report->inlined;
	session->shares_work = true;
	return -1;
}

#define REPORT_DEFAULTS(of_session)                                       \
	((struct report){ of_session, .style = { DEFAULT_MAX_STACK, -1 }, \
			  .max_contexts = DEFAULT_MAX_CONTEXTS })

int command_report(int argc, char **argv)
{
	AUTO(session) struct session session = command_session();
	struct report report = REPORT_DEFAULTS(&session);
	int status = parse_options(&(struct syntax){ rows, take_option }, &report, argc, argv);
	if (status >= 0)
		return status;
	if (optind < argc)
		return say_usage(argv[0], "unexpected '%s'; name a trace with -i", argv[optind]);
	if (report.shard_path && !report.shard.count)
		return say_usage(argv[0], "-o is for --shard; to keep a report, redirect it");
	if (report.shard.count && !report.shard_path && isatty(STDOUT_FILENO))
		return say_usage(argv[0], "a shard is no text, so name its file with -o");
	if ((status = settle(&report, argv[0])) >= 0)
		return status;

	struct ptsight_error error;
	input_use_default(&session.input);
	report.shard.unit = session.input.range_bytes;
	status = report.shard.count ? write_shard(&session, report.shard, report.shard_path, &error)
				    : run_report(&report, &error);
	return status < 0 ? say_failure(&error) : EXIT_OK;
}

static int merge_shards(struct report report, const struct names *paths,
			struct ptsight_error *error)
{
	AUTO(shards) struct shards shards = { 0 };
	vector_each(path, &paths->all)
		TRY(shards_add(&shards, *path, error));
	struct input_options *input = &report.session->input;
	const char *trace = shards_trace_path(&shards);
	if (!input_is_named(input) && access(trace, R_OK) < 0)
		return fail(error, ENOENT,
			    "the shards need their trace, which is not at '%s'; name it with -i",
			    trace);
	if (!input_is_named(input))
		input->source.path = trace;
	report.shards = &shards;
	return run_report(&report, error);
}

int command_merge(int argc, char **argv)
{
	AUTO(session) struct session session = command_session();
	AUTO(vector) struct names paths = { 0 };
	struct report report = REPORT_DEFAULTS(&session);
	struct ptsight_error error;
	int status;
	while ((status = parse_options(&(struct syntax){ merge_rows, take_option }, &report, argc,
				       argv)) < 0 &&
	       optind < argc)
		if (!vector_push(&paths.all, argv[optind++]) && fail_no_memory(&error))
			return say_failure(&error);
	if (status >= 0 || (status = settle(&report, argv[0])) >= 0)
		return status;
	if (!paths.all.count)
		return say_usage(argv[0], "name the shards, or the profiles, to merge");

	bool has_shards = false;
	vector_each(path, &paths.all)
		has_shards |= shard_is_at(*path);
	if (!has_shards && report.needs_trace && access(*paths.all.items, R_OK) == 0)
		return say_usage(argv[0],
				 "%s is no shard, and profiles take only --symbol, --module, "
				 "--by, --sort, --limit and --json",
				 *paths.all.items);
	status = has_shards ? merge_shards(report, &paths, &error)
			    : merge_profiles(&session, &paths, &error);
	return status < 0 ? say_failure(&error) : EXIT_OK;
}
