// Messages and option parsing.
#include "cli/cli.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "cli/spool.h"

#define MAX_SECONDS 1e9

void say(const char *format, ...)
{
	char line[2048];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	spool_add_line(line);
}

static void say_line(void *context, const char *line)
{
	(void)context;
	say("%s", line);
}

const struct warning_sink stderr_warnings = { say_line };

int say_failure(const struct ptsight_error *error)
{
	if (error->code == -EPIPE && ferror(stdout)) // the reader has had enough
		return EXIT_OK;
	say("%s", error->message);
	return EXIT_FAILED;
}

int finish_output(FILE *out, struct ptsight_error *error)
{
	return fflush(out) != 0 || ferror(out) ? fail_errno(error, "cannot write the output") : 0;
}

int parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *value,
		struct ptsight_error *error)
{
	char *end;
	errno = 0;
	*value = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno || *value < least || *value > most)
		return fail(error, EINVAL, "'%s' is not a whole number from %lu to %lu", text,
			    least, most);
	return 0;
}

int parse_size(const char *text, uint64_t least, uint64_t most, uint64_t *value,
	       struct ptsight_error *error)
{
	char *end;
	double bytes = strtod(text, &end);
	end += *end == ' ';
	const char *unit = *end ? strchr(SIZE_UNITS, toupper((unsigned char)*end)) : NULL;
	if (unit) {
		bytes *= (double)(1ul << 10 * (unit - SIZE_UNITS + 1));
		end += 1 + (tolower((unsigned char)end[1]) == 'i');
	}
	if (!isdigit((unsigned char)*text) || (*end && strcasecmp(end, "B") != 0))
		return fail(error, EINVAL, "'%s' is not a size such as 500M or 2G", text);
	if (bytes < (double)least || bytes > (double)most)
		return fail(error, EINVAL, "%s is not from %s to %s", text, SIZE_TEXT(least),
			    SIZE_TEXT(most));
	*value = (uint64_t)bytes;
	return 0;
}

int parse_decimal(const char *text, double least, double most, double *value,
		  struct ptsight_error *error)
{
	char *end;
	*value = strtod(text, &end);
	if (end == text || *end || !(*value >= least && *value <= most))
		return fail(error, EINVAL, "'%s' is not a number from %g to %g", text, least, most);
	return 0;
}

int parse_seconds(const char *text, double least, uint64_t *time_ns, struct ptsight_error *error)
{
	double seconds;
	TRY(parse_decimal(text, least, MAX_SECONDS, &seconds, error));
	*time_ns = (uint64_t)(seconds * NS_PER_SECOND);
	return 0;
}

int take_trace_path(void *path, const char *value, struct ptsight_error *error)
{
	*(const char **)path = value;
	return strcmp(value, "-") ? 0 : fail(error, EINVAL, "a trace needs a file, not a pipe");
}

bool parse_time_with_unit(const char *text, uint64_t *ns)
{
	static const struct {
		const char *name;
		double size;
	} units[] = { { "ns", 1 }, { "us", 1e3 }, { "µs", 1e3 }, { "ms", 1e6 }, { "s", 1e9 } };
	char *unit;
	double amount = strtod(text, &unit);
	for (size_t i = 0; unit != text && amount >= 0 && i < ARRAY_SIZE(units); i++) {
		if (strcmp(unit + strspn(unit, " "), units[i].name) != 0 ||
		    amount * units[i].size > MAX_DURATION)
			continue;
		*ns = (uint64_t)(amount * units[i].size + 0.5);
		return true;
	}
	return false;
}
