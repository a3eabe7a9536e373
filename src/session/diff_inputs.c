// Reading each of the two inputs, a trace or a saved profile, and checking the filters against
// both.
#include <sys/stat.h>

#include "render/export/html/html.h"
#include "session/diff_inputs.h"
#include "session/parallel/division.h"
#include "session/process_names.h"
#include "symbol/near.h"

/**
 * Opens the input unless it is a folder or a prefix. A pipe is copied, as it will be read again.
 */
static int peek(struct input_options *options, struct input *input, struct ptsight_error *error)
{
	const char *path = options->source.path;
	struct stat status;
	bool is_stdin = strcmp(path, "-") == 0;
	if (!is_stdin && (stat(path, &status) < 0 || S_ISDIR(status.st_mode)))
		return 0;
	TRY(input_open(input, path, error));
	if (is_stdin || !input->is_seekable)
		input_use_copy(options, input->fd, input->name);
	TRY(input_make_seekable(input, error));
	return input_fill(input, INPUT_BUFFER_BYTES, error);
}

static int summarise_run(struct session *session, struct summary *summary,
			 struct ptsight_error *error)
{
	session->shares_work = session->may_view_scripts = session->input.source.takes_profile =
		true;
	TRY(session_open(session, error));
	if (!session->source.setup.has_pt && !session_is_of_saved(session))
		return fail(error, ENODATA,
			    "it has sampled branch stacks, and diff compares exact counts; record "
			    "with --backend soft or pt");
	TRY(session_read_with_pool(session, summary, error));

	if (summary->origin.is_saved)
		return summary_check_measure(summary, error);

	// The filters may mean something in the other run alone.
	struct session unfiltered = *session;
	unfiltered.display.modules = unfiltered.display.symbols = (struct names){ 0 };
	unfiltered.selection = (struct selection){ 0 };
	if (session_check(&unfiltered, summary, error) < 0)
		return add_remedy(error,
				  "next time keep a run with ptsight pack before you rebuild");
	return 0;
}

struct side_warnings {
	const struct warning_sink *next;
	char letter;
};

static void warn(void *context, const char *line)
{
	const struct side_warnings *side = context;
	send_warning(side->next, "%c: %s", side->letter, line);
}

static int take_run(struct session *session, struct diff *diff, int side, struct summary *summary,
		    struct ptsight_error *error)
{
	struct run_facts *run = &diff->runs[side];
	summary_explain(summary, &(struct warning_sink){
					 warn, &(struct side_warnings){ session->display.warnings,
									SIDE_LETTERS[side] } });
	if (diff->wants_page)
		TRY_MEMORY(run->page_figures = html_figures(summary, &session->display), error);
	describe_totals(summary, run->totals, sizeof(run->totals));
	const char *command = summary->facts.command ?: "";
	run->command_hash = hash_text(0, command, strlen(command));
	run->conditions = summary->facts.conditions;
	run->has_races = summary->threads.count > summary->processes.count;
	run->command = summary->origin.is_saved ? NULL : TAKE(summary->facts.command);
	run->backend = TAKE(summary->facts.backend);
	run->completeness = summary->completeness;

	const struct selection *selection = &session->selection;
	if (selection_is_set(selection) && !summary->threads.count)
		return fail(
			error, ENOENT,
			"it has none of those threads; ids differ between runs, so give those of "
			"both, which report --threads lists");
	vector_each(each, &summary->threads)
		TRY_MEMORY(
			map_ensure(&diff->found_ids, key_of_pair(false, each->thread.tid)) &&
				map_ensure(&diff->found_ids, key_of_pair(true, each->thread.pid)),
			error);
	return comparison_take(&diff->comparison, side, summary) ? 0 : fail_no_memory(error);
}

static int read_run(struct session *session, struct diff *diff, int side,
		    struct ptsight_error *error)
{
	struct summary summary = { 0 };
	struct input input = { .fd = -1 };
	struct source_options *source = &session->input.source;
	const char *path = source->path = diff->runs[side].path;
	int status = peek(&session->input, &input, error);
	bool was_opened = input.buffer;
	if (status == 0)
		status = summarise_run(session, &summary, error);
	if (status == 0)
		status = take_run(session, diff, side, &summary, error);
	bool is_prefix = session->source.sideband; // of simple-pt's files
	summary_fini(&summary);
	session_close(session);
	input_close(&input);
	auto_pack(&source->pack);
	source->pack = NULL;
	source->path = source->name = NULL;
	if (status == -ENOENT && !is_prefix && !was_opened && access(path, F_OK) < 0)
		return fail_errno(error, "%c: cannot open %s", SIDE_LETTERS[side], path);
	return status < 0 ? add_context(error, "%c (%s)", SIDE_LETTERS[side], path) : 0;
}

static int check_name(const struct comparison *comparison, const char *typed, bool is_module,
		      struct ptsight_error *error)
{
	struct near_names near = { .wanted = typed };
	vector_each(function, &comparison->functions) {
		if (is_module ? compared_is_in(comparison, function, typed)
			      : compared_is_named(function, typed))
			return 0;
		const struct alias *alias = compared_alias(function);
		near_consider(&near, is_module ? alias->module : alias->name);
	}
	error_set(error, -ENOENT, "no %s called '%s' ran in A or B",
		  is_module ? "module" : "function", typed);
	near_suggest(&near, error);
	return error_code(error);
}

static int check_id(const struct diff *diff, uint32_t id, bool is_pid, struct ptsight_error *error)
{
	return map_find(&diff->found_ids, key_of_pair(is_pid, id))
		       ? 0
		       : fail(error, ENOENT,
			      "neither A nor B has a %s %u; report --threads lists them",
			      is_pid ? "process" : "thread", id);
}

int diff_read(struct session *session, struct diff *diff, struct ptsight_error *error)
{
	diff->symbols = session->display.symbols;
	diff->modules = session->display.modules;
	diff->warnings = session->display.warnings;
	if (diff->wants_page) {
		session->profile_options.needs = NEEDS_TREE | NEEDS_INSTRUCTIONS;
		session->profile_options.roots = ROOTS_PROGRAMS; // as ids differ between runs
	}
	TRY(read_run(session, diff, BEFORE, error));
	TRY(read_run(session, diff, AFTER, error));
	enum measure measure = session->display.ranking.measure;
	if (measure && diff->comparison.weights[BEFORE] != diff->comparison.weights[AFTER])
		return fail(
			error, EINVAL,
			"--by %s means cycles in one run and time in the other; record both in the "
			"same way, or use --by instructions",
			measure_name(measure));
	TRY_MEMORY(comparison_match(&diff->comparison), error);
	vector_each(tid, &session->selection.tids)
		TRY(check_id(diff, *tid, false, error));
	vector_each(pid, &session->selection.pids)
		TRY(check_id(diff, *pid, true, error));
	TRY(selection_check_names(&session->selection, error));
	TRY_MEMORY(!display_shortens_names(&session->display) ||
			   comparison_shorten_names(&diff->comparison),
		   error);
	vector_each(name, &session->display.modules.all)
		TRY(check_name(&diff->comparison, *name, true, error));
	vector_each(name, &session->display.symbols.all)
		TRY(check_name(&diff->comparison, *name, false, error));
	vector_each(function, &diff->comparison.functions)
		if (diff_shows(diff, function))
			return 0;
	return session->display.symbols.all.count
		       ? fail(error, ENOENT, "no function of --symbol is in a module of --module")
		       : 0;
}
