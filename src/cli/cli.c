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

int say_usage(const char *command, const char *format, ...)
{
	char mistake[1200];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(mistake, sizeof(mistake), format, arguments);
	va_end(arguments);
	say("%s (see ptsight %s%s--help)", mistake, command, *command ? " " : "");
	return EXIT_USAGE;
}

int finish_output(FILE *out, struct ptsight_error *error)
{
	return fflush(out) != 0 || ferror(out) ? fail_errno(error, "cannot write the output") : 0;
}

static const char *option_name(const struct syntax *syntax, int code)
{
	const struct option *option = syntax->options;
	while (option->name && option->val != code)
		option++;
	return option->name;
}

static syntax_reader *help_reader; // only within command_describe()
static void *help_listener;

void command_describe(const struct command *command, syntax_reader *reader, void *listener)
{
	help_reader = reader;
	help_listener = listener;
	command->run(2, (char *[]){ (char *)command->name, "--help", NULL });
	help_reader = NULL;
}

int parse_options(const struct syntax *syntax, void *context, int argc, char **argv)
{
	if (help_reader) {
		help_reader(help_listener, syntax, context);
		return EXIT_OK;
	}
	char letters[32];
	snprintf(letters, sizeof(letters), "+:h%s", syntax->letters);
	for (;;) {
		struct ptsight_error error;
		const char *word = argv[optind];
		int code = getopt_long(argc, argv, letters, syntax->options, NULL);
		if (code == -1)
			return -1;
		if (code == 'h') {
			fputs(syntax->help, stdout);
			return EXIT_OK;
		}
		if (code == ':')
			return say_usage(argv[0], "%s needs a value", word);
		if (code == '?')
			return say_usage(argv[0], "unknown option %s", word);
		if (syntax->take(context, code, optarg, &error) < 0)
			return say_usage(argv[0], "--%s: %s", option_name(syntax, code),
					 error.message);
	}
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
