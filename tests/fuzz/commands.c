// Running ptsight's commands in this process, and what must hold of their output whatever the
// input.
#include <getopt.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "fuzz.h"

int ptsight_main(int argc, char **argv);
#define main ptsight_main
#include "cli/main.c" // NOLINT(bugprone-suspicious-include)
#undef main

#define MAX_WORDS 32
#define MAX_COMMAND_BYTES 256

struct text {
	char *bytes;
	size_t size;
};

struct outcome {
	int status;
	struct text out, err;
};

static void auto_outcome(struct outcome *outcome)
{
	free(outcome->out.bytes);
	free(outcome->err.bytes);
}

static struct outcome capture(char *line)
{
	char *words[MAX_WORDS] = { "ptsight" };
	int count = 1;
	for (char *word; (word = strtok_r(line, " ", &line));)
		words[count++] = word;

	struct outcome outcome;
	FILE *out = stdout, *err = stderr;
	stdout = open_memstream(&outcome.out.bytes, &outcome.out.size);
	stderr = open_memstream(&outcome.err.bytes, &outcome.err.size);
	optind = 0;
	outcome.status = ptsight_main(count, words);
	fclose(stdout);
	fclose(stderr);
	stdout = out;
	stderr = err;
	return outcome;
}

static void check_text(const char *command, const struct text *text)
{
	// The scan itself is of no interest to the fuzzer, so the C library does it.
	static const char controls[] = "\1\2\3\4\5\6\a\b\v\f\r\16\17\20\21\22\23\24\25\26\27\30\31"
				       "\32\33\34\35\36\37";
	size_t at = strcspn(text->bytes, controls);
	if (at < text->size)
		found("%s prints the byte %#x after: %.80s", command, text->bytes[at],
		      text->bytes + at - MIN(at, 80));
}

/** One value or, from `events`, several. */
static void check_json(const char *command, const struct text *text)
{
	const size_t flags = JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
	json_error_t problem;
	for (size_t at = 0; (at += strspn(text->bytes + at, "\n")) < text->size;
	     at += (size_t)problem.position) {
		AUTO(json)
		json_t *value = json_loadb(text->bytes + at, text->size - at, flags, &problem);
		if (!value)
			found("%s prints no JSON: %s", command, problem.text);
	}
}

/** Only a line's start will do, as the rest may quote the input. */
static bool has_line(const struct text *text, const char *start)
{
	for (const char *at = text->bytes; (at = strstr(at, start)); at++)
		if (at == text->bytes || at[-1] == '\n')
			return true;
	return false;
}

static struct outcome run_checked(const char *command, const char *more, const char *last)
{
	char line[MAX_COMMAND_BYTES];
	snprintf(line, sizeof(line), "%s %s %s", command, more, last);
	struct outcome outcome = capture(line);
	if (outcome.status > EXIT_FAILED || (outcome.status && !outcome.err.size))
		found("%s exits with %d, and says: %s", command, outcome.status, outcome.err.bytes);
	if (has_line(&outcome.err, "ptsight: out of memory"))
		found("%s blames memory for bad input", command);
	check_text(command, &outcome.out);
	check_text(command, &outcome.err);
	if (outcome.status == EXIT_OK && strstr(command, "--json"))
		check_json(command, &outcome.out);
	return outcome;
}

int run_ptsight(const char *command, const char *more)
{
	AUTO(outcome) struct outcome outcome = run_checked(command, more, "");
	return outcome.status;
}

void compare_decoders(const char *command, const char *more)
{
	static const char *const others[] = { "--decoder reference", "--decoder eager",
					      "--decoder best -j 2 --range-size 256" };
	AUTO(outcome) struct outcome first = run_checked(command, more, "--decoder scalar");
	for (size_t i = 0; first.status == EXIT_OK && i < ARRAY_SIZE(others); i++) {
		AUTO(outcome) struct outcome other = run_checked(command, more, others[i]);
		// Of a block that ends in a gap, the reference decoder alone counts the start.
		bool may_differ = i == 0 && strstr(first.err.bytes, " gap");
		if ((!may_differ && strcmp(first.out.bytes, other.out.bytes) != 0) ||
		    strcmp(first.err.bytes, other.err.bytes) != 0)
			found("%s %s prints with --decoder scalar:\n%s%s\nand with %s:\n%s%s",
			      command, more, first.out.bytes, first.err.bytes, others[i],
			      other.out.bytes, other.err.bytes);
	}
}
