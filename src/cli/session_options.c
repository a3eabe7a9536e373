// Parsing the filters.
#include "cli/session_options.h"

#include "base/text.h"
#include "cli/progress.h"

#define MAX_SECONDS_DIGITS 10

const struct option_row ranking_rows[] = {
	{ "--by MEASURE", OPTION_BY,
	  "cpu (the default, given samples enough), wall (CPU time and\n"
	  "waiting) or instructions" },
	{ "--sort KEY", OPTION_SORT, "The order: self, total, calls or name" },
	{ 0 },
};

const struct option_row session_rows[] = {
	{ .group = ranking_rows },
	{ "--watch W", OPTION_WATCH,
	  "Count hits and callers of SYMBOL, SYMBOL+0x1c, FILE.c:42,\n"
	  "MODULE:0xOFFSET or 0xADDRESS; may be repeated" },
	{ "--symbol NAME", OPTION_SYMBOL, "Only this function, with its callers and callees" },
	{ "--module NAME", OPTION_MODULE, "Only the functions of this module" },
	{ "--tid N[,N]...", OPTION_TID, "Only these threads" },
	{ "--pid N[,N]...", OPTION_PID, "Only these processes" },
	{ "--time FROM,TO", OPTION_TIME,
	  "Only between these seconds; +FROM,+TO count from the start" },
	{ "--limit N", OPTION_LIMIT, "Rows of plain text; 0 for all" },
	{ "--json", OPTION_JSON, "Every row, as JSON" },
	{ .text = "\n" },
	{ .group = input_rows },
	{ 0 },
};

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

static int take_measure(struct ranking *ranking, const char *value, struct ptsight_error *error)
{
	for (ranking->measure = 0; ranking->measure < MEASURES; ranking->measure++)
		if (measure_name(ranking->measure) &&
		    strcmp(measure_name(ranking->measure), value) == 0)
			return 0;
	return fail(error, EINVAL, "'%s' is not cpu, wall or instructions", value);
}

static int take_order(struct ranking *ranking, const char *value, struct ptsight_error *error)
{
	ranking->has_order = true;
	for (ranking->order = 0; ranking->order < SORT_ORDERS; ranking->order++)
		if (strcmp(sort_order_name(ranking->order), value) == 0)
			return 0;
	return fail(error, EINVAL, "'%s' is not self, total, calls or name", value);
}

int session_take_option(struct session *session, int option, const char *value,
			struct ptsight_error *error)
{
	if (is_input_option(option))
		return input_take_option(&session->input, option, value, error);
	switch (option) {
	case OPTION_TID:
	case OPTION_PID:
		return take_ids(&session->selection, value, option == OPTION_PID, error);
	case OPTION_TIME:
		return take_window(&session->window, value, error);
	case OPTION_WATCH:
		return watches_add(&session->watches, value, error);
	case OPTION_BY:
		return take_measure(&session->display.ranking, value, error);
	case OPTION_SORT:
		return take_order(&session->display.ranking, value, error);
	case OPTION_JSON:
		session->display.json = true;
		return 0;
	case OPTION_LIMIT:
		return parse_count(value, 0, UINT32_MAX, &session->display.limit, error);
	default: {
		struct names *names = option == OPTION_MODULE ? &session->display.modules
							      : &session->display.symbols;
		return vector_push(&names->all, value) ? 0 : fail_no_memory(error);
	}
	}
}

struct session command_session(void)
{
	struct session session = SESSION_DEFAULTS;
	session.display.warnings = &stderr_warnings;
	session.progress = &progress_bar;
	return session;
}
