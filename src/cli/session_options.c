// Parsing the filters.
#include "cli/session_options.h"

#include "base/text.h"
#include "cli/progress.h"

#define MAX_SECONDS_DIGITS 10

static int take_ids(struct selection *selection, const char *value, bool pids,
		    struct ptsight_error *error)
{
	AUTO(free) char *list = strdup(value);
	TRY_MEMORY(list, error);
	for (char *rest = list, *item; (item = strsep(&rest, ","));) {
		uint64_t id;
		TRY(parse_count(item + strspn(item, " "), 0, UINT32_MAX, &id, error));
		TRY_MEMORY(pids ? vector_push(&selection->pids, (uint32_t)id)
				: vector_push(&selection->tids, (uint32_t)id),
			   error);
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

static int take_tids(void *selection, const char *value, struct ptsight_error *error)
{
	return take_ids(selection, value, false, error);
}

static int take_pids(void *selection, const char *value, struct ptsight_error *error)
{
	return take_ids(selection, value, true, error);
}

static int take_process_names(void *field, const char *value, struct ptsight_error *error)
{
	struct selection *selection = field;
	for (const char *at = value;; at++) {
		struct chosen_name name = { 0 };
		size_t length = strcspn(at, ",");
		if (!length)
			return fail(error, EINVAL, "name a process, as report --threads does");
		memcpy(name.text, at, MIN(length, sizeof(name.text) - 1));
		TRY_MEMORY(vector_push(&selection->names, name), error);
		at += length;
		if (!*at)
			return 0;
	}
}

int take_window(void *field, const char *value, struct ptsight_error *error)
{
	struct time_window *window = field;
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

static int take_measure(void *field, const char *value, struct ptsight_error *error)
{
	struct ranking *ranking = field;
	for (ranking->measure = 0; ranking->measure < MEASURES; ranking->measure++)
		if (measure_name(ranking->measure) &&
		    strcmp(measure_name(ranking->measure), value) == 0)
			return 0;
	return fail(error, EINVAL, "'%s' is not cpu, wall or instructions", value);
}

int take_order(void *field, const char *value, struct ptsight_error *error)
{
	struct ranking *ranking = field;
	ranking->has_order = true;
	for (ranking->order = 0; ranking->order < SORT_ORDERS; ranking->order++)
		if (strcmp(sort_order_name(ranking->order), value) == 0)
			return 0;
	return fail(error, EINVAL, "'%s' is not self, total, calls or name", value);
}

static int take_watch(void *watches, const char *value, struct ptsight_error *error)
{
	return watches_add(watches, value, error);
}

#define OPTIONS struct session
const struct option_row measure_rows[] = {
	{ "--by MEASURE", WORD(display.ranking, take_measure),
	  "cpu (the default, given samples enough), wall (CPU time and\n"
	  "waiting) or instructions" },
	{ 0 },
};

const struct option_row ranking_rows[] = {
	{ ROWS(measure_rows) },
	{ "--sort KEY", WORD(display.ranking, take_order), SORT_HELP },
	{ 0 },
};

const struct option_row selection_rows[] = {
	{ "--comm NAME[,NAME]...", CALL(selection, take_process_names),
	  "Only the processes of these names" },
	{ "--pid N[,N]...", CALL(selection, take_pids), "Only these processes" },
	{ "--tid N[,N]...", CALL(selection, take_tids), "Only these threads" },
	{ 0 },
};

const struct option_row session_rows[] = {
	{ "--watch W", CALL(watches, take_watch),
	  "Count hits and callers of SYMBOL, SYMBOL+0x1c, FILE.c:42,\n"
	  "MODULE:0xOFFSET or 0xADDRESS; may be repeated" },
	{ "--symbol NAME", TEXTS(display.symbols.all),
	  "Only this function, with its callers and callees" },
	{ "--module NAME", TEXTS(display.modules.all), "Only the functions of this module" },
	{ "--native", FLAG(is_native), NATIVE_HELP },
	{ ROWS(selection_rows) },
	{ "--time FROM,TO", CALL(window, take_window),
	  "Only between these seconds; +FROM,+TO count from the start" },
	{ "--limit N", COUNT(display.limit, 0, UINT32_MAX), "Rows of plain text; 0 for all" },
	{ "--full-names", FLAG(display.has_full_names), FULL_NAMES_HELP },
	{ "--json", FLAG(display.json), "Every row, as JSON" },
	{ .text = "\n" },
	{ GROUP(input, input_rows) },
	{ 0 },
};

struct session command_session(void)
{
	struct session session = SESSION_DEFAULTS;
	session.display.warnings = &stderr_warnings;
	session.progress = &progress_bar;
	return session;
}
