// Parsing the filters of events.
#include "cli/event_options.h"

static int take_patterns(struct event_filter *filter, struct names *patterns, const char *value,
			 struct ptsight_error *error)
{
	char *rest = arena_copy(&filter->memory, value, strlen(value));
	TRY_MEMORY(rest, error);
	for (const char *pattern; (pattern = strsep(&rest, ","));) {
		pattern += strspn(pattern, " ");
		if (!*pattern)
			return fail(error, EINVAL, "'%s' has an empty name", value);
		TRY_MEMORY(vector_push(&patterns->all, pattern), error);
	}
	return 0;
}

static int take_wanted(void *filter, const char *value, struct ptsight_error *error)
{
	return take_patterns(filter, &((struct event_filter *)filter)->wanted, value, error);
}

static int take_unwanted(void *filter, const char *value, struct ptsight_error *error)
{
	return take_patterns(filter, &((struct event_filter *)filter)->unwanted, value, error);
}

static int take_cpus(void *field, const char *value, struct ptsight_error *error)
{
	struct event_filter *filter = field;
	char *rest = arena_copy(&filter->memory, value, strlen(value));
	TRY_MEMORY(rest, error);
	for (char *range; (range = strsep(&rest, ","));) {
		uint64_t first, last;
		const char *start = strsep(&range, "-");
		TRY(parse_count(start, 0, NO_EVENT_CPU - 1, &first, error));
		TRY(parse_count(range ? range : start, first, NO_EVENT_CPU - 1, &last, error));
		TRY_MEMORY(vector_push(&filter->cpus,
				       (struct cpu_range){ (uint16_t)first, (uint16_t)last }),
			   error);
	}
	return 0;
}

static int take_condition(void *field, const char *value, struct ptsight_error *error)
{
	struct event_filter *filter = field;
	struct condition condition;
	TRY(condition_parse(&condition, value, &filter->memory, error));
	return vector_push(&filter->conditions, condition) ? 0 : fail_no_memory(error);
}

/** perf spells a list of CPUs as we do a model, which has slashes. */
static int take_cpus_or_model(void *field, const char *value, struct ptsight_error *error)
{
	struct event_input *input = field;
	return strchr(value, '/') ? take_cpu(&input->session.input.source.cpu, value, error)
				  : take_cpus(&input->filter, value, error);
}

#define OPTIONS struct event_input
const struct option_row event_rows[] = {
	{ .text = "Filters:\n" },
	{ "--syscalls", FLAG(merge.catalogue.wants_syscalls), "System calls are events too" },
	{ "-e, --event NAME[,NAME]...", CALL(filter, take_wanted),
	  "Only these events; * ? and [] as in the shell" },
	{ "--exclude NAME[,NAME]...", CALL(filter, take_unwanted), "Not these" },
	{ "--where 'FIELD OP VALUE'", CALL(filter, take_condition),
	  "Only if this holds; may be repeated. OP is == != < <= > >=,\n"
	  "~ for a pattern or & for bits. A point has arg0 to arg3" },
	{ GROUP(session, selection_rows) },
	{ "-C, --cpus LIST", CALL(filter, take_cpus), "Only these CPUs, such as 0,2-3" },
	{ "--time FROM,TO", CALL(session.window, take_window),
	  "Only between these seconds; +FROM,+TO from the first event" },
	{ "--cpu F/M/S", CALL_WITH_ALL(take_cpus_or_model), .is_hidden = true },
	{ .text = "\n" },
	{ GROUP(session.input, input_rows) },
	{ 0 },
};
