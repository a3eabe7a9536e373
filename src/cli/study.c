// Input options, and the checks on what a trace turned out to hold.
#include "cli/study.h"

#include <ctype.h>

#include "base/text.h"
#include "symbol/near.h"

#define MAX_JOBS 4096

/** Cuts a trailing ":NUMBER" off @path, in hex after 0x and otherwise in decimal. */
static bool cut_number(char *path, uint64_t *number)
{
	char *colon = strrchr(path, ':'), *end;
	if (!colon || colon == path || !isdigit((unsigned char)colon[1]))
		return false;
	errno = 0;
	*number = strtoull(colon + 1, &end, tolower((unsigned char)colon[2]) == 'x' ? 16 : 10);
	if (*end || errno)
		return false;
	*colon = '\0';
	return true;
}

static int take_code(struct study *study, const char *value, bool is_elf,
		     struct ptsight_error *error)
{
	AUTO(free) char *path = strdup(value);
	if (!path)
		return fail_no_memory(error);
	uint64_t numbers[3]; // the last first
	size_t count = 0;
	while (count < (is_elf ? 1 : 3) && cut_number(path, &numbers[count]))
		count++;
	if (!is_elf && count != 1 && count != 3)
		return fail(error, EINVAL,
			    "'%s' is not FILE:ADDR or FILE:ADDR:OFFSET:SIZE; write hex with 0x",
			    value);

	struct code_option code = { .path = path,
				    .is_elf = is_elf,
				    .has_address = count > 0,
				    .address = count ? numbers[count - 1] : 0,
				    .offset = count == 3 ? numbers[1] : 0,
				    .size = count == 3 ? numbers[0] : 0 };
	if (!vector_push(&study->code, code))
		return fail_no_memory(error);
	path = NULL;
	return 0;
}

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

static int take_decoder(struct study *study, const char *value, struct ptsight_error *error)
{
	static const char *const names[] = { [DECODER_BEST] = "best",
					     [DECODER_SCALAR] = "scalar",
					     [DECODER_REFERENCE] = "reference" };
	for (study->decoder = 0; study->decoder < ARRAY_SIZE(names); study->decoder++)
		if (strcmp(value, names[study->decoder]) == 0)
			return 0;
	return fail(error, EINVAL, "'%s' is not best, scalar or reference", value);
}

int study_take_option(struct study *study, int option, const char *value,
		      struct ptsight_error *error)
{
	uint64_t jobs;
	switch (option) {
	case 'i':
		study->input = value;
		return 0;
	case 'j':
		return parse_count(value, 0, MAX_JOBS, &jobs, error);
	case OPTION_ELF:
	case OPTION_IMAGE:
		return take_code(study, value, option == OPTION_ELF, error);
	case OPTION_SYMFS:
		study->symfs = value;
		return access(value, X_OK) < 0 ? fail_errno(error, "cannot look in %s", value) : 0;
	case OPTION_FORCE:
		study->force = true;
		return 0;
	case OPTION_DECODER:
		return take_decoder(study, value, error);
	case OPTION_TID:
	case OPTION_PID:
		return take_ids(&study->selection, value, option == OPTION_PID, error);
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

int study_open(struct study *study, struct ptsight_error *error)
{
	study->profile_options.threads = &study->selection;
	study->profile_options.plain_walk = study->decoder == DECODER_REFERENCE;
	TRY(trace_new(study->symfs, study->decoder, &study->trace, error));
	TRY(profile_new(study->trace, &study->profile_options, &study->profile, error));
	study->profile->watches = study->watches;
	study->watches = (struct watches){ 0 };
	if (!study->input)
		return 0;
	return source_open(&study->source, study->input, study->code.items, study->code.count,
			   study->trace, error);
}

int study_read(struct study *study, struct ptsight_error *error)
{
	int status = source_feed(&study->source, study->trace, error);
	TRY(profile_check(study->profile, error));
	return status;
}

static bool is_function(const struct modules *modules, uint32_t id, const char *typed)
{
	const char *symbol = modules->functions.items[id].symbol;
	return (symbol && strcmp(symbol, typed) == 0) ||
	       name_matches(function_name(modules, id), typed);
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
	       passes(study, &study->symbols, is_function, function);
}

static int check_name(const struct summary *summary, const char *typed, bool is_module,
		      struct ptsight_error *error)
{
	const struct modules *modules = summary->modules;
	struct near_names near = { .wanted = typed };
	vector_each(row, &summary->rows) {
		if ((is_module ? is_in_module : is_function)(modules, row->function, typed))
			return 0;
		near_consider(&near, (is_module ? function_module_name
						: function_name)(modules, row->function));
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
		if ((*module)->needed && (*module)->problem.code == -ESTALE && !study->force)
			return fail(error, ESTALE,
				    "%s; record again, put the old file under --symfs DIR, or use "
				    "--force to decode the rest",
				    (*module)->problem.message);
	vector_each(watch, &study->profile->watches.all)
		if (!watch->sites.count)
			return watch_explain(watch, modules, error);
	vector_each(tid, &study->selection.tids)
		TRY(check_id(summary, *tid, false, error));
	vector_each(pid, &study->selection.pids)
		TRY(check_id(summary, *pid, true, error));
	vector_each(name, &study->modules.all)
		TRY(check_name(summary, *name, true, error));
	vector_each(name, &study->symbols.all)
		TRY(check_name(summary, *name, false, error));
	return 0;
}

void study_warn(const struct study *study, const struct summary *summary)
{
	const struct trace *trace = study->trace;
	const char *const reasons[GAP_KINDS] = {
		[GAP_OVERFLOW] = "the CPU dropped packets (overflow)",
		[GAP_LOST] =
			trace->loss_reason ? trace->loss_reason : "part of the trace is missing",
		[GAP_BAD_PACKET] = "packets are damaged, or start in the middle of one",
		[GAP_MISSING_CODE] = study->source.is_raw
					     ? "code is missing; supply it with --elf or --image"
					     : "code is missing",
		[GAP_MISMATCH] = "the packets do not fit the code; one of them is damaged or wrong",
		[GAP_NOT_64_BIT] = "the code is not 64-bit",
	};
	vector_each(module, &trace->modules.all)
		if ((*module)->needed && (*module)->problem.code)
			say("%s; supply the recorded file with --symfs DIR",
			    (*module)->problem.message);
	if (summary->spins)
		say("counts are lower bounds: the program was in a loop of direct jumps alone, "
		    "whose "
		    "turns PT cannot count");
	if (trace->children_left && study->input)
		say("the program left children running, and they are counted only to the end of "
		    "the "
		    "recording; record with a longer --linger for more");
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		if (summary->gaps[kind])
			say("%s gap%s, so counts are lower bounds: %s",
			    COUNT_TEXT(summary->gaps[kind]), plural(summary->gaps[kind]),
			    reasons[kind]);
}

void auto_study(struct study *study)
{
	source_close(&study->source);
	auto_profile(&study->profile);
	auto_trace(&study->trace);
	vector_each(code, &study->code)
		free((char *)code->path);
	vector_fini(&study->code);
	watches_fini(&study->watches);
	vector_fini(&study->selection.tids);
	vector_fini(&study->selection.pids);
	vector_fini(&study->modules.all);
	vector_fini(&study->symbols.all);
}
