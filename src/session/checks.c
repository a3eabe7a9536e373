// Refusing options that the input cannot answer, before it is decoded and after.
#include "session/process_names.h"
#include "session/vetting.h"
#include "symbol/near.h"

static int check_saved(const struct session *session, struct ptsight_error *error)
{
	if (selection_is_set(&session->selection) || window_is_set(&session->window))
		return fail(error, EINVAL,
			    "--comm, --tid, --pid and --time need a trace; give them to the report "
			    "that "
			    "makes this profile");
	const char *option = session->watches.all.count ? "--watch" : NULL;
	choices_each(choice, &session->profile_options.analyses)
		if (!option && choice->is_shown &&
		    (analysis_follows_flow(choice->analysis) ||
		     choice->analysis->needs & NEEDS_INSTRUCTIONS))
			option = choice->analysis->option;
	return option ? fail(error, ENODATA,
			     "%.*s needs a trace, and %s is a saved profile; name its trace with "
			     "-i",
			     (int)strcspn(option, " "), option, session->source.name)
		      : 0;
}

int session_check_input(const struct session *session, struct ptsight_error *error)
{
	const struct source *source = &session->source;
	if (session_is_of_saved(session))
		return check_saved(session, error);
	if (window_is_set(&session->window) && source->setup.has_pt &&
	    !source->setup.clock.multiplier)
		return fail(error, ENODATA,
			    "%s does not give the rate of its clock, so leave out --time",
			    source->name);
	TRY(source_check_flow(source, error));
	if (source->setup.has_pt)
		return 0;
	const char *option = session->profile_options.predicts ? "--predict" : NULL;
	choices_each(choice, &session->profile_options.analyses) {
		const struct analysis *analysis = choice->analysis;
		if (!option && analysis->step && !analysis->sample)
			option = analysis->option;
		if (!option && choice->is_shown &&
		    analysis->needs & (NEEDS_TREE | NEEDS_INSTRUCTIONS))
			return fail(error, ENODATA,
				    "--tree, --folded and --inline need a full trace, and %s "
				    "has sampled branch stacks; see report --branches",
				    source->name);
	}
	return option ? fail(error, ENODATA,
			     "%s needs a full trace, and %s has sampled branch stacks", option,
			     source->name)
		      : 0;
}

static int check_name(const struct session *session, const struct summary *summary,
		      const char *typed, bool is_module, struct ptsight_error *error)
{
	const struct modules *modules = summary->modules;
	struct near_names near = { .wanted = typed };
	// Steps are not counted by function, so there any that the decoder has met will do.
	bool has_rows = !session->profile_options.steps;
	size_t count = has_rows ? summary->rows.count : modules->functions.count;
	name_test *test = is_module ? function_is_in_module : function_is_named;
	for (size_t i = 0; i < count; i++)
		if (test(modules, has_rows ? summary->rows.items[i].function : (uint32_t)i, typed))
			return 0;
	TRY_MEMORY(summary_shorten_names(summary), error);
	for (size_t i = 0; i < count; i++)
		near_consider(&near, (is_module ? function_module_name : function_short_name)(
					     modules, has_rows ? summary->rows.items[i].function
							       : (uint32_t)i));
	error_set(error, -ENOENT, "no %s called '%s' ran in this trace",
		  is_module ? "module" : "function", typed);
	near_suggest(&near, error);
	return error_code(error);
}

static int check_id(const struct summary *summary, uint32_t id, bool is_pid,
		    struct ptsight_error *error)
{
	vector_each(thread, &summary->threads)
		if ((is_pid ? thread->thread.pid : thread->thread.tid) == id)
			return 0;
	return fail(error, ENOENT, "the trace has no %s %u; report --threads lists them",
		    is_pid ? "process" : "thread", id);
}

static int check_trace(const struct session *session, const struct summary *summary,
		       struct ptsight_error *error)
{
	struct modules *modules = summary->modules;
	vector_each(module, &modules->all)
		if ((*module)->needed && (*module)->problem.code == -ESTALE &&
		    !session->input.force && !session->trace->setup.is_foreign)
			return fail(error, ESTALE,
				    "%s; record again, put the old file under --symfs DIR, or use "
				    "--force to decode the rest",
				    (*module)->problem.message);
	TRY(vet_afterwards(session, summary, error));
	if (session->profile->watches.all.count && summary_is_sampled(summary))
		return fail(error, ENODATA,
			    "--watch needs a full trace, and this one has sampled branch stacks; "
			    "see report --branches");
	TRY(summary_check_measure(summary, error));
	vector_each(watch, &session->profile->watches.all)
		if (!watch->sites.count)
			return watch_explain(watch, modules, error);
	vector_each(tid, &session->selection.tids)
		TRY(check_id(summary, *tid, false, error));
	vector_each(pid, &session->selection.pids)
		TRY(check_id(summary, *pid, true, error));
	if (session->trace->plan.selection) // it is live
		TRY(selection_meet_names(session->trace->plan.selection, session->trace, error));
	return selection_check_names(&session->selection, error);
}

int session_check(const struct session *session, const struct summary *summary,
		  struct ptsight_error *error)
{
	const struct analysis_choices *choices = &session->profile_options.analyses;
	TRY(summary->origin.is_saved ? summary_check_measure(summary, error)
				     : check_trace(session, summary, error));
	if (session->trace && session->trace->streams.has_cut_tails)
		return 0; // a name may be in what was not decoded
	vector_each(name, &session->display.modules.all)
		TRY(check_name(session, summary, *name, true, error));
	vector_each(name, &session->display.symbols.all)
		TRY(check_name(session, summary, *name, false, error));
	choices_each(choice, choices)
		if (choice->analysis->value_is_function)
			TRY(check_name(session, summary, choice->value, false, error));
	choices_each(choice, choices)
		if (choice->analysis->check)
			TRY(choice->analysis->check(summary, error));
	return 0;
}
