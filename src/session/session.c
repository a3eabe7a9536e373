// Decoding within the filters, and the checks on what a trace turned out to hold.
#include "session/session.h"

#include "session/vetting.h"
#include "symbol/near.h"

static int open_input(struct session *session, struct ptsight_error *error)
{
	struct source *source = &session->source;
	const struct setup *setup = &source->setup;
	bool has_window = window_is_set(&session->window);
	session->trace->plan.merges = session->merges || has_window;
	session->trace->plan.is_read_whole = session->shares_work && !session->trace->plan.merges;
	session->input.source.must_seek |=
		session->trace->plan.merges ||
		(session->shares_work && input_is_stored(&session->input));
	TRY(source_open(source, &session->input.source, &session->trace->modules, error));
	source_share_pack(source, &session->input.source);
	if (has_window && setup->has_pt && !setup->clock.multiplier)
		return fail(error, ENODATA,
			    "%s does not give the rate of its clock, so leave out --time",
			    source->name);

	// To begin with, each stream goes only as far as its first time.
	session->trace->plan.until_ns = session->is_before_window = has_window && setup->has_pt;
	const char *backend = source->reader.backend;
	if (session->wants_branch_costs ||
	    (session->wants_simulated_costs && backend && strcmp(backend, "gem5") == 0))
		session->profile_options.with_branches = session->profile_options.predicts ||
							 source->kind != FROM_PERF ||
							 setup->pt.control & CONTROL_CYC;
	TRY(source_check_flow(source, error));
	if (session->profile_options.predicts && !setup->has_pt)
		return fail(error, ENODATA,
			    "--predict needs a full trace, and %s has sampled branch stacks",
			    source->name);
	return 0;
}

int session_open(struct session *session, struct ptsight_error *error)
{
	session->profile_options.threads = &session->selection;
	TRY(trace_new(session->input.symfs, session->input.decoder, &session->trace, error));
	if (input_is_named(&session->input))
		TRY(open_input(session, error));
	// Who shares the work can start anew, and so vets the files only after a gap.
	int is_stale = input_is_named(&session->input) && !session->shares_work
			       ? vet_files(session, error)
			       : 0;
	TRY(is_stale);
	if (is_stale) {
		session_close(session);
		TRY(trace_new(session->input.symfs, session->input.decoder, &session->trace,
			      error));
		TRY(open_input(session, error));
	}
	TRY(profile_new(session->trace, &session->profile_options, &session->profile, error));
	session->profile->window = session->window;
	session->profile->watches = session->watches;
	session->watches = (struct watches){ 0 };
	return 0;
}

/** Moves on once all streams have reached the time at which they were to stop. */
static void pass_time_limit(struct session *session)
{
	struct trace *trace = session->trace;
	struct time_window *window = &session->profile->window;
	uint64_t next_ns = trace_next_ns(trace);
	if (next_ns <= trace->plan.until_ns)
		return;
	window_anchor(window, next_ns);
	if (!session->is_before_window || next_ns == UINT64_MAX) {
		if (session->is_before_window)
			profile_clear(session->profile);
		trace_drop_rest(trace);
		trace->plan.until_ns = 0;
	} else if (trace->plan.until_ns + 1 < window->from_ns) {
		trace->plan.until_ns = window->from_ns - 1;
	} else {
		profile_clear(session->profile);
		if (!window->until_ns || next_ns <= window->until_ns)
			trace_note_time(trace, next_ns);
		trace->plan.until_ns = window->until_ns;
		session->is_before_window = false;
	}
}

int session_read(struct session *session, struct ptsight_error *error)
{
	if (session->trace->plan.until_ns && session->trace->sideband.round_ns &&
	    session->trace->setup.has_pt)
		pass_time_limit(session);
	int status = source_feed(&session->source, session->trace, error);
	TRY(profile_check(session->profile, error));
	return status;
}

int session_read_all(struct session *session, struct summary *summary, struct ptsight_error *error)
{
	for (int more = 1; more;) {
		more = session_read(session, error);
		TRY(more);
	}
	return summary_make(summary, session->profile, &session->selection, error);
}

static bool is_in_module(const struct modules *modules, uint32_t id, const char *typed)
{
	const struct module *module = modules->functions.items[id].module;
	return module ? module_is_named(module, typed)
		      : strcmp(function_module_name(modules, id), typed) == 0;
}

typedef bool name_test(const struct modules *modules, uint32_t id, const char *typed);

static bool passes(const struct session *session, const struct names *names, name_test *test,
		   uint32_t id)
{
	vector_each(name, &names->all)
		if (test(&session->trace->modules, id, *name))
			return true;
	return !names->all.count;
}

bool session_shows(const struct session *session, uint32_t function)
{
	return passes(session, &session->modules, is_in_module, function) &&
	       passes(session, &session->symbols, function_is_named, function);
}

static int check_name(const struct session *session, const struct summary *summary,
		      const char *typed, bool is_module, struct ptsight_error *error)
{
	const struct modules *modules = summary->modules;
	struct near_names near = { .wanted = typed };
	// Steps are not counted by function, so there any that the decoder has met will do.
	bool has_rows = !session->profile_options.steps;
	for (size_t i = 0; i < (has_rows ? summary->rows.count : modules->functions.count); i++) {
		uint32_t id = has_rows ? summary->rows.items[i].function : (uint32_t)i;
		if ((is_module ? is_in_module : function_is_named)(modules, id, typed))
			return 0;
		near_consider(&near,
			      (is_module ? function_module_name : function_name)(modules, id));
	}
	error_set(error, -ENOENT, "no %s called '%s' ran in this trace",
		  is_module ? "module" : "function", typed);
	near_suggest(&near, error);
	return error_code(error);
}

static int check_id(const struct summary *summary, uint32_t id, bool is_pid,
		    struct ptsight_error *error)
{
	vector_each(thread, &summary->threads)
		if ((is_pid ? thread->thread->pid : thread->thread->tid) == id)
			return 0;
	return fail(error, ENOENT, "the trace has no %s %u; report --threads lists them",
		    is_pid ? "process" : "thread", id);
}

int session_check(const struct session *session, const struct summary *summary,
		  struct ptsight_error *error)
{
	struct modules *modules = &session->trace->modules;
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
	if (session->trace->streams.has_cut_tails) // the name may be in what was not decoded
		return 0;
	vector_each(name, &session->modules.all)
		TRY(check_name(session, summary, *name, true, error));
	vector_each(name, &session->symbols.all)
		TRY(check_name(session, summary, *name, false, error));
	const char *slowest = session->profile_options.slowest;
	return slowest ? check_name(session, summary, slowest, false, error) : 0;
}

void session_close(struct session *session)
{
	auto_profile(&session->profile);
	auto_trace(&session->trace);
	source_close(&session->source);
	session->profile = NULL;
	session->trace = NULL;
	session->source = SOURCE_CLOSED;
}

void auto_session(struct session *session)
{
	session_close(session);
	auto_input_options(&session->input);
	watches_fini(&session->watches);
	selection_fini(&session->selection);
	vector_fini(&session->modules.all);
	vector_fini(&session->symbols.all);
}
