// Decoding within the filters, and the checks on what a trace turned out to hold.
#include "session/session.h"

#include "session/vetting.h"
#include "symbol/near.h"

static int open_input(struct study *study, struct ptsight_error *error)
{
	struct source *source = &study->source;
	const struct setup *setup = &source->setup;
	bool has_window = study->window.from_ns || study->window.until_ns;
	study->trace->merges = study->merges || has_window;
	study->trace->is_read_whole = study->shares_work && !study->trace->merges;
	study->input.source.must_seek |=
		study->trace->merges || (study->shares_work && input_is_stored(&study->input));
	TRY(source_open(source, &study->input.source, &study->trace->modules, error));
	source_share_pack(source, &study->input.source);
	if (has_window && setup->has_pt && !setup->clock.multiplier)
		return fail(error, ENODATA,
			    "%s does not give the rate of its clock, so leave out --time",
			    source->name);

	// To begin with, each stream goes only as far as its first time.
	study->trace->until_ns = study->is_before_window = has_window && setup->has_pt;
	const char *backend = source->reader.backend;
	if (study->wants_branch_costs ||
	    (study->wants_simulated_costs && backend && strcmp(backend, "gem5") == 0))
		study->profile_options.with_branches = study->profile_options.predicts ||
						       source->kind != FROM_PERF ||
						       setup->pt.control & CONTROL_CYC;
	TRY(source_check_flow(source, error));
	if (study->profile_options.predicts && !setup->has_pt)
		return fail(error, ENODATA,
			    "--predict needs a full trace, and %s has sampled branch stacks",
			    source->name);
	return 0;
}

int study_open(struct study *study, struct ptsight_error *error)
{
	study->profile_options.threads = &study->selection;
	TRY(trace_new(study->input.symfs, study->input.decoder, &study->trace, error));
	if (input_is_named(&study->input))
		TRY(open_input(study, error));
	// Who shares the work can start anew, and so vets the files only after a gap.
	int is_stale =
		input_is_named(&study->input) && !study->shares_work ? vet_files(study, error) : 0;
	TRY(is_stale);
	if (is_stale) {
		study_close(study);
		TRY(trace_new(study->input.symfs, study->input.decoder, &study->trace, error));
		TRY(open_input(study, error));
	}
	TRY(profile_new(study->trace, &study->profile_options, &study->profile, error));
	study->profile->window = study->window;
	study->profile->watches = study->watches;
	study->watches = (struct watches){ 0 };
	return 0;
}

/** Moves on once all streams have reached the time at which they were to stop. */
static void pass_time_limit(struct study *study)
{
	struct trace *trace = study->trace;
	struct time_window *window = &study->profile->window;
	uint64_t next_ns = trace_next_ns(trace);
	if (next_ns <= trace->until_ns)
		return;
	window_anchor(window, next_ns);
	if (!study->is_before_window || next_ns == UINT64_MAX) {
		if (study->is_before_window)
			profile_clear(study->profile);
		trace_drop_rest(trace);
		trace->until_ns = 0;
	} else if (trace->until_ns + 1 < window->from_ns) {
		trace->until_ns = window->from_ns - 1;
	} else {
		profile_clear(study->profile);
		if (!window->until_ns || next_ns <= window->until_ns)
			trace_note_time(trace, next_ns);
		trace->until_ns = window->until_ns;
		study->is_before_window = false;
	}
}

int study_read(struct study *study, struct ptsight_error *error)
{
	if (study->trace->until_ns && study->trace->round_ns && study->trace->setup.has_pt)
		pass_time_limit(study);
	int status = source_feed(&study->source, study->trace, error);
	TRY(profile_check(study->profile, error));
	return status;
}

int study_read_all(struct study *study, struct summary *summary, struct ptsight_error *error)
{
	for (int more = 1; more;) {
		more = study_read(study, error);
		TRY(more);
	}
	return summary_make(summary, study->profile, &study->selection, error);
}

static bool is_in_module(const struct modules *modules, uint32_t id, const char *typed)
{
	const struct module *module = modules->functions.items[id].module;
	return module ? module_is_named(module, typed)
		      : strcmp(function_module_name(modules, id), typed) == 0;
}

typedef bool name_test(const struct modules *modules, uint32_t id, const char *typed);

static bool passes(const struct study *study, const struct names *names, name_test *test,
		   uint32_t id)
{
	vector_each(name, &names->all)
		if (test(&study->trace->modules, id, *name))
			return true;
	return !names->all.count;
}

bool study_shows(const struct study *study, uint32_t function)
{
	return passes(study, &study->modules, is_in_module, function) &&
	       passes(study, &study->symbols, function_is_named, function);
}

static int check_name(const struct study *study, const struct summary *summary, const char *typed,
		      bool is_module, struct ptsight_error *error)
{
	const struct modules *modules = summary->modules;
	struct near_names near = { .wanted = typed };
	// Steps are not counted by function, so there any that the decoder has met will do.
	bool has_rows = !study->profile_options.steps;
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

int study_check(const struct study *study, const struct summary *summary,
		struct ptsight_error *error)
{
	struct modules *modules = &study->trace->modules;
	vector_each(module, &modules->all)
		if ((*module)->needed && (*module)->problem.code == -ESTALE &&
		    !study->input.force && !study->trace->setup.is_foreign)
			return fail(error, ESTALE,
				    "%s; record again, put the old file under --symfs DIR, or use "
				    "--force to decode the rest",
				    (*module)->problem.message);
	TRY(vet_afterwards(study, summary, error));
	if (study->profile->watches.all.count && summary_is_sampled(summary))
		return fail(error, ENODATA,
			    "--watch needs a full trace, and this one has sampled branch stacks; "
			    "see report --branches");
	TRY(summary_check_measure(summary, error));
	vector_each(watch, &study->profile->watches.all)
		if (!watch->sites.count)
			return watch_explain(watch, modules, error);
	vector_each(tid, &study->selection.tids)
		TRY(check_id(summary, *tid, false, error));
	vector_each(pid, &study->selection.pids)
		TRY(check_id(summary, *pid, true, error));
	if (study->trace->has_cut_tails) // the name may be in what was not decoded
		return 0;
	vector_each(name, &study->modules.all)
		TRY(check_name(study, summary, *name, true, error));
	vector_each(name, &study->symbols.all)
		TRY(check_name(study, summary, *name, false, error));
	const char *slowest = study->profile_options.slowest;
	return slowest ? check_name(study, summary, slowest, false, error) : 0;
}

void study_close(struct study *study)
{
	auto_profile(&study->profile);
	auto_trace(&study->trace);
	source_close(&study->source);
	study->profile = NULL;
	study->trace = NULL;
	study->source = SOURCE_CLOSED;
}

void auto_study(struct study *study)
{
	study_close(study);
	auto_input_options(&study->input);
	watches_fini(&study->watches);
	vector_fini(&study->selection.tids);
	vector_fini(&study->selection.pids);
	vector_fini(&study->modules.all);
	vector_fini(&study->symbols.all);
}
