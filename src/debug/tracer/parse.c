// The options and the thread of a command.
#include <ctype.h>
#include <strings.h>

#include "debug/tracer/request.h"

#define SPACES " \t\r\n"

/** Reads a decimal or hexadecimal number, and returns what follows it; or NULL. */
static const char *read_number(const char *text, uint64_t *value)
{
	char *end;
	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	return isdigit((uint8_t)*text) && !errno ? end : NULL;
}

static bool read_within(const char *text, uint64_t least, uint64_t most, uint64_t *value)
{
	const char *rest = read_number(text, value);
	return rest && !*rest && *value >= least && *value <= most;
}

static bool read_size(const char *text, uint64_t *bytes)
{
	static const char units[] = "KMG";
	const char *rest = read_number(text, bytes);
	if (!rest)
		return false;
	const char *unit = *rest ? strchr(units, toupper((uint8_t)*rest)) : NULL;
	unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
	rest += unit != NULL;
	if (*rest && strcasecmp(rest, "B") != 0 && (!unit || strcasecmp(rest, "iB") != 0))
		return false;
	bool fits = *bytes && *bytes <= MAX_RING_BYTES >> shift;
	*bytes <<= shift;
	return fits;
}

static int take_option(struct request *request, char letter, const char *value,
		       struct ptsight_error *error)
{
	if (letter == 'b' && !read_size(value, &request->ring_bytes))
		return fail(error, EINVAL,
			    "-b takes a size from 1 to 1G, such as 4096 or 64K, not '%s'", value);
	if (letter == 'c' && !read_within(value, 1, MAX_LINES, &request->count))
		return fail(error, EINVAL, "-c takes a count from 1 to %lu, not '%s'", MAX_LINES,
			    value);
	if (letter == 'o' && !read_within(value, 0, PTSIGHT_LOG_LATEST - 1, &request->offset))
		return fail(error, EINVAL, "-o takes an offset of 0 or more, not '%s'", value);
	return 0;
}

/** Narrows the request down to what @word names; for NULL, to the selected thread. */
static int choose_threads(struct request *request, const char *word, struct ptsight_error *error)
{
	request->is_for_all = word && strcmp(word, "all") == 0;
	if (request->is_for_all)
		return 0;
	uint64_t index = 0;
	if (word && !read_within(word, 0, UINT64_MAX, &index))
		return fail(error, EINVAL, "'%s' is neither a thread's index nor 'all'", word);
	for (size_t i = 0; i < request->thread_count; i++) {
		if (word && request->threads[i].index != index)
			continue;
		request->threads += i;
		request->thread_count = 1;
		return 0;
	}
	return word ? fail(error, ESRCH, "there is no thread #%lu; see `thread list`", index)
		    : fail(error, ESRCH, "no thread is selected");
}

/** A path is all the rest of the line, less one pair of quotes around it. */
static int take_path(struct request *request, char *text, struct ptsight_error *error)
{
	text += strspn(text, SPACES);
	size_t length = strlen(text);
	while (length && strchr(SPACES, text[length - 1]))
		length--;
	bool is_quoted = length > 1 && strchr("\"'", *text) && text[length - 1] == *text;
	text[length - is_quoted] = '\0';
	request->path = text + is_quoted;
	return *request->path ? 0 : fail(error, EINVAL, "save needs the name of a file");
}

int request_parse(struct request *request, const struct command *command, char *arguments,
		  struct ptsight_error *error)
{
	request->ring_bytes = MIN_RING_BYTES;
	request->count = command->default_count;
	request->offset = PTSIGHT_LOG_LATEST;
	if (strchr(command->letters, 'f'))
		return take_path(request, arguments, error);

	const char *target = NULL;
	char *rest;
	for (char *word = strtok_r(arguments, SPACES, &rest); word;
	     word = strtok_r(NULL, SPACES, &rest)) {
		if (*word != '-' || !word[1] || isdigit((uint8_t)word[1])) {
			if (target)
				return fail(error, EINVAL,
					    "%s takes one thread's index or 'all', and '%s' is a "
					    "second",
					    command->name, word);
			target = word;
			continue;
		}
		if (!strchr(command->letters, word[1]))
			return fail(error, EINVAL, "%s has no option '%s'", command->name, word);
		const char *value = word[2] ? word + 2 : strtok_r(NULL, SPACES, &rest);
		if (!value)
			return fail(error, EINVAL, "%s needs a number after it", word);
		TRY(take_option(request, word[1], value, error));
	}
	return choose_threads(request, target, error);
}
