// Parsing the filters of events.
#include "cli/event_options.h"

const struct option_row event_rows[] = {
	{ .text = "Filters:\n" },
	{ "-e, --event NAME[,NAME]...", 'e', "Only these events; * ? and [] as in the shell" },
	{ "--exclude NAME[,NAME]...", OPTION_EXCLUDE, "Not these" },
	{ "--where 'FIELD OP VALUE'", OPTION_WHERE,
	  "Only if this holds; may be repeated. OP is == != < <= > >=,\n"
	  "~ for a pattern or & for bits. A point has arg0 to arg3" },
	{ "--tid N[,N]...", OPTION_TID, "Only these threads" },
	{ "--pid N[,N]...", OPTION_PID, "Only these processes" },
	{ "-C, --cpus LIST", 'C', "Only these CPUs, such as 0,2-3" },
	{ "--time FROM,TO", OPTION_TIME,
	  "Only between these seconds; +FROM,+TO from the first event" },
	{ .text = "\n" },
	{ .group = input_rows },
	{ 0 },
};

static int take_patterns(struct event_filter *filter, struct name_patterns *patterns,
			 const char *value, struct ptsight_error *error)
{
	char *rest = arena_copy(&filter->memory, value, strlen(value));
	if (!rest)
		return fail_no_memory(error);
	for (const char *pattern; (pattern = strsep(&rest, ","));) {
		pattern += strspn(pattern, " ");
		if (!*pattern)
			return fail(error, EINVAL, "'%s' has an empty name", value);
		if (!vector_push(&patterns->all, pattern))
			return fail_no_memory(error);
	}
	return 0;
}

static int take_cpus(struct event_filter *filter, const char *value, struct ptsight_error *error)
{
	char *rest = arena_copy(&filter->memory, value, strlen(value));
	if (!rest)
		return fail_no_memory(error);
	for (char *range; (range = strsep(&rest, ","));) {
		uint64_t first, last;
		const char *start = strsep(&range, "-");
		TRY(parse_count(start, 0, NO_EVENT_CPU - 1, &first, error));
		TRY(parse_count(range ? range : start, first, NO_EVENT_CPU - 1, &last, error));
		if (!vector_push(&filter->cpus,
				 (struct cpu_range){ (uint16_t)first, (uint16_t)last }))
			return fail_no_memory(error);
	}
	return 0;
}

int event_input_take_option(struct event_input *input, int option, const char *value,
			    struct ptsight_error *error)
{
	struct event_filter *filter = &input->filter;
	// perf spells a list of CPUs as we do a model, which has slashes.
	if (option == 'C' || (option == OPTION_CPU && !strchr(value, '/')))
		return take_cpus(filter, value, error);
	if (option == 'e' || option == OPTION_EXCLUDE)
		return take_patterns(filter, option == 'e' ? &filter->wanted : &filter->unwanted,
				     value, error);
	if (option != OPTION_WHERE)
		return session_take_option(&input->session, option, value, error);
	struct condition condition;
	TRY(condition_parse(&condition, value, &filter->memory, error));
	return vector_push(&filter->conditions, condition) ? 0 : fail_no_memory(error);
}
