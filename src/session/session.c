// Opening a session, and decoding it from start to end.
#include "session/session.h"

#include "analysis/analyses.h"
#include "result/saved_profiles.h"
#include "result/script_view.h"
#include "session/process_names.h"
#include "session/vetting.h"

/** An instruction's mispredicts and cycles are those of the branch table, which samples always
 * fill. */
static bool wants_branch_table(const struct session *session)
{
	const struct source *source = &session->source;
	const char *backend = source->reader.backend;
	if (!source->setup.has_pt)
		return session->profile_options.needs & NEEDS_INSTRUCTIONS;
	return (session->wants_branch_costs ||
		(session->wants_simulated_costs && backend && strcmp(backend, "gem5") == 0)) &&
	       (session->profile_options.predicts || source->kind != FROM_PERF ||
		source->setup.pt.control & CONTROL_CYC);
}

static int open_trace(struct session *session, struct ptsight_error *error)
{
	TRY(trace_new(session->input.symfs, session->input.decoder, &session->trace, error));
	if (!input_is_named(&session->input)) {
		session->trace->plan.selection =
			session->selection.names.count ? &session->selection : NULL;
		return 0;
	}
	TRY(session_find_named(session, error));
	struct source *source = &session->source;
	struct trace_plan *plan = &session->trace->plan;
	bool has_window = window_is_set(&session->window);
	plan->merges = session->merges || has_window;
	plan->is_read_whole = session->shares_work && !plan->merges;
	session->input.source.must_seek |=
		plan->merges || (session->shares_work && input_is_stored(&session->input));
	TRY(source_open(source, &session->input.source, &session->trace->modules, error));
	source_share_pack(source, &session->input.source);
	TRY(session_check_input(session, error));
	if (session_is_of_saved(session))
		input_keep_copy(&session->input, source);
	else if (wants_branch_table(session))
		profile_options_choose(&session->profile_options, &branches_analysis);

	// To begin with, each stream goes only as far as its first time.
	plan->until_ns = session->is_before_window = has_window && source->setup.has_pt;
	return 0;
}

/** Any other analysis tells of the code itself. */
static bool views_scripts(const struct session *session)
{
	choices_each(choice, &session->profile_options.analyses)
		if (choice->analysis != &threads_analysis && choice->analysis != &tree_analysis &&
		    choice->analysis != &folded_analysis)
			return false;
	return session->may_view_scripts && !session->is_native &&
	       (session->names_scripts ||
		(session->source.setup.names_scripts && session->source.setup.has_pt));
}

int session_open(struct session *session, struct ptsight_error *error)
{
	session->profile_options.threads = &session->selection;
	session->profile_options.max_rows = session->display.limit;
	TRY(open_trace(session, error));
	// Who shares the work can start anew, and so vets the files only after a gap.
	int is_stale = input_is_named(&session->input) && !session->shares_work
			       ? vet_files(session, error)
			       : 0;
	TRY(is_stale);
	if (is_stale) {
		session_close(session);
		TRY(open_trace(session, error));
	}
	bool has_script_view = session->trace->modules.hides_tiers = views_scripts(session);
	session->profile_options.needs |= has_script_view ? NEEDS_TREE : 0;
	TRY(profile_new(session->trace, &session->profile_options, &session->profile, error));
	session->profile->tables.tree.scripts = has_script_view ? &session->trace->modules : NULL;
	session->profile->window = session->window;
	session->profile->watches = session->watches;
	session->watches = (struct watches){ 0 };
	return 0;
}

int session_read(struct session *session, struct ptsight_error *error)
{
	if (session_is_of_saved(session))
		return 0;
	if (session->trace->plan.until_ns && session->trace->sideband.round_ns &&
	    session->trace->setup.has_pt)
		session_pass_time_limit(session);
	int status = source_feed(&session->source, session->trace, error);
	TRY(profile_check(session->profile, error));
	return status;
}

int session_summarise(struct session *session, const struct selection *selection,
		      struct summary *summary, struct ptsight_error *error)
{
	const struct source *source = &session->source;
	const struct display *display = &session->display;
	const struct profile_options *options = &session->profile_options;
	const char *path = session->input.source.path;
	int status = session_is_of_saved(session)
			     ? saved_profile_read(
				       summary, path, source->name,
				       options->needs & NEEDS_TREE ? &options->roots : NULL,
				       display->ranking,
				       session->has_summarised ? NULL : display->warnings, error)
			     : profile_summarise(session->profile,
						 selection ? selection : &session->selection,
						 display->ranking, summary, error);
	session->has_summarised = true;
	summary->origin =
		(struct origin){ source->name,
				 path && strcmp(path, DEFAULT_TRACE) != 0 ? path : NULL,
				 session->input.symfs,
				 session->is_live,
				 session_is_of_saved(session),
				 .lacks_mappings = source->kind != FROM_PERF &&
						   source->kind != FROM_PROFILE && source->name,
				 source_ignores_files(source) };
	// The tree has no threads but the session's own.
	if (status == 0 && session->profile->tables.tree.scripts &&
	    (!selection || selection == &session->selection))
		TRY_MEMORY(summary_view_scripts(summary), error);
	return status;
}

int session_read_all(struct session *session, struct summary *summary, struct ptsight_error *error)
{
	for (int more = 1; more;) {
		more = session_read(session, error);
		TRY(more);
	}
	return session_summarise(session, NULL, summary, error);
}

void session_close(struct session *session)
{
	auto_profile(&session->profile);
	auto_trace(&session->trace);
	source_close(&session->source);
	session->profile = NULL;
	session->trace = NULL;
	session->source = SOURCE_CLOSED;
	session->has_summarised = false;
}

void auto_session(struct session *session)
{
	session_close(session);
	auto_input_options(&session->input);
	watches_fini(&session->watches);
	selection_fini(&session->selection);
	vector_fini(&session->display.modules.all);
	vector_fini(&session->display.symbols.all);
}
