// Filters, and the checks on what a trace turned out to hold.
#include "cli/study.h"

#include "base/text.h"
#include "symbol/near.h"

#define MAX_NAMED_FILES 8
#define MAX_SECONDS_DIGITS 10

static int take_ids(struct selection *selection, const char *value, bool pids,
		    struct ptsight_error *error)
{
	AUTO(free) char *list = strdup(value);
	if (!list)
		return fail_no_memory(error);
	for (char *rest = list, *item; (item = strsep(&rest, ","));) {
		uint64_t id;
		TRY(parse_count(item + strspn(item, " "), 0, UINT32_MAX, &id, error));
		if (!(pids ? vector_push(&selection->pids, (uint32_t)id)
			   : vector_push(&selection->tids, (uint32_t)id)))
			return fail_no_memory(error);
	}
	return 0;
}

/** Reads seconds, to the nanosecond, up to a comma or the end. */
static bool read_time(const char **at, uint64_t *time_ns, bool *is_relative)
{
	*at += strspn(*at, " ");
	*is_relative |= **at == '+';
	*at += **at == '+';
	size_t whole = strspn(*at, "0123456789");
	*time_ns = whole ? strtoull(*at, NULL, 10) * NS_PER_SECOND : 0;
	*at += whole;
	uint64_t unit = NS_PER_SECOND;
	if (**at == '.')
		while (*++*at >= '0' && **at <= '9')
			*time_ns += (uint64_t)(**at - '0') * (unit /= 10);
	*at += strspn(*at, " ");
	return whole <= MAX_SECONDS_DIGITS;
}

static int take_window(struct time_window *window, const char *value, struct ptsight_error *error)
{
	const char *at = value;
	bool is_valid = read_time(&at, &window->from_ns, &window->is_relative) && *at++ == ',';
	bool has_end = is_valid && *at;
	if (!is_valid || !read_time(&at, &window->until_ns, &window->is_relative) || *at)
		return fail(error, EINVAL,
			    "'%s' is not FROM,TO in seconds, such as 81.5,81.7 or +0.1,+0.2; "
			    "either may be left out",
			    value);
	if (has_end && window->until_ns <= window->from_ns)
		return fail(error, EINVAL, "'%s' ends before it starts", value);
	return 0;
}

int study_take_option(struct study *study, int option, const char *value,
		      struct ptsight_error *error)
{
	if (is_input_option(option))
		return input_take_option(&study->input, option, value, error);
	switch (option) {
	case OPTION_TID:
	case OPTION_PID:
		return take_ids(&study->selection, value, option == OPTION_PID, error);
	case OPTION_TIME:
		return take_window(&study->window, value, error);
	case OPTION_WATCH:
		return watches_add(&study->watches, value, error);
	case OPTION_JSON:
		study->json = true;
		return 0;
	case OPTION_LIMIT:
		return parse_count(value, 0, UINT32_MAX, &study->limit, error);
	default: {
		struct names *names = option == OPTION_MODULE ? &study->modules : &study->symbols;
		return vector_push(&names->all, value) ? 0 : fail_no_memory(error);
	}
	}
}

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
		if (study->is_before_window) {
			profile_clear(study->profile);
			trace->has_time = false;
		}
		trace_drop_rest(trace);
		trace->until_ns = 0;
	} else if (trace->until_ns + 1 < window->from_ns) {
		trace->until_ns = window->from_ns - 1;
	} else {
		profile_clear(study->profile);
		trace->has_time = false;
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
	return strcmp(function_module_name(modules, id), typed) == 0 ||
	       (module && strcmp(module->path, typed) == 0);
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
	if (study->profile->watches.all.count && summary_is_sampled(summary))
		return fail(error, ENODATA,
			    "--watch needs a full trace, and this one has sampled branch stacks; "
			    "see report --branches");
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

static void warn_of_files(const struct modules *modules)
{
	size_t count = 0;
	const char *said[MAX_NAMED_FILES];
	vector_each(each, &modules->all) {
		const struct ptsight_error *problem = &(*each)->problem;
		bool is_news = (*each)->needed && problem->code;
		for (size_t i = 0; is_news && i < MIN(count, MAX_NAMED_FILES); i++)
			is_news = strcmp(said[i], problem->message) != 0;
		if (!is_news || count++ >= MAX_NAMED_FILES)
			continue;
		said[count - 1] = problem->message;
		say("%s%s", problem->message,
		    problem->code == -ENODATA
			    ? ""
			    : "; supply the recorded file with --symfs DIR or --elf FILE");
	}
	if (count > MAX_NAMED_FILES)
		say("%zu more files are missing; ptsight info lists them", count - MAX_NAMED_FILES);
}

void study_warn(const struct study *study, const struct summary *summary)
{
	const struct trace *trace = study->trace;
	const char *const reasons[GAP_KINDS] = {
		[GAP_OVERFLOW] = "the CPU dropped packets (overflow); record less, with --filter "
				 "or --no-cycles",
		[GAP_LOST] =
			trace->loss_reason ? trace->loss_reason : "part of the trace is missing",
		[GAP_BAD_PACKET] = "packets are damaged, or start in the middle of one",
		[GAP_MISSING_CODE] = study->source.kind != FROM_PERF && study->source.name
					     ? "code is missing; supply it with --elf or --image"
					     : "code is missing",
		[GAP_MISMATCH] = "the packets do not fit the code; one of them is damaged or wrong",
		[GAP_TRUNCATED] = "the kernel's ring of packets was full (truncated); record with "
				  "a larger --buffer",
		[GAP_SIDEBAND] =
			"the kernel lost records of mappings, threads or samples (lost sideband)",
		[GAP_SNAPSHOT] = "what ran between the snapshots was not kept",
		[GAP_SKIPPED] =
			"decoding fell behind the program; record, and report afterwards, for all",
	};
	if (source_ignores_files(&study->source))
		say("%s is a pack, and uses only its own files; give --symfs, --elf and their like "
		    "to ptsight pack",
		    study->source.name);
	warn_of_files(&trace->modules);
	if ((study->window.from_ns || study->window.until_ns) && !summary->instructions &&
	    !summary->samples && !summary->gap_count &&
	    (!trace->setup.has_pt || config_traces_branches(&trace->setup.pt)))
		say("nothing ran within --time, which takes seconds as script --ns prints them, or "
		    "with +FROM,+TO from the start of the trace");
	if (summary->spins)
		say("counts are lower bounds: the program was in a loop of direct jumps alone, "
		    "whose "
		    "turns PT cannot count");
	if (trace->children_left && study->source.name)
		say("the program left children running, and they are counted only to the end of "
		    "the "
		    "recording; record with a longer --linger for more");
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		if (summary->gaps[kind])
			say("%s gap%s, so counts are lower bounds: %s",
			    COUNT_TEXT(summary->gaps[kind]), plural(summary->gaps[kind]),
			    reasons[kind]);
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
