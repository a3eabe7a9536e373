// Leaving neither half an output behind, nor one in place of an input.
#include "cli/output.h"

#include <signal.h>
#include <sys/stat.h>

static char draft_path[sizeof(((struct draft *)NULL)->path)];

static void remove_draft(int number)
{
	unlink(draft_path);
	signal(number, SIG_DFL);
	raise(number);
}

static void catch_unless_ignored(int number, void (*handler)(int))
{
	if (signal(number, handler) == SIG_IGN)
		signal(number, SIG_IGN);
}

void output_catch_endings(void (*handler)(int))
{
	static const int endings[] = { SIGHUP, SIGINT, SIGTERM };
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		catch_unless_ignored(endings[i], handler);
	signal(SIGXFSZ, SIG_IGN); // so that the write fails, and says why
}

int output_open(struct draft *draft, const char *name, struct ptsight_error *error)
{
	if (draft_open(draft, name, error) < 0)
		return error_code(error) == -EISDIR ? add_remedy(error, "name a file in it")
						    : error_code(error);
	memcpy(draft_path, draft->path, sizeof(draft_path));
	output_catch_endings(remove_draft);
	catch_unless_ignored(SIGPIPE, remove_draft);
	return 0;
}

int output_check_untraced(const char *name, const struct modules *modules,
			  struct ptsight_error *error)
{
	vector_each(module, &modules->all)
		if (is_same_file(name, (*module)->path) ||
		    is_same_file(name, (*module)->found_path))
			return fail(error, EINVAL, "%s has the traced code; give -o another name",
				    name);
	return 0;
}

int output_check_replaceable(const char *name, const char *kind,
			     bool (*is_of_kind)(const char *path), struct ptsight_error *error)
{
	// What is there may be the trace, or one of its programs, after a slip of the hand.
	struct stat status;
	if (stat(name, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size ||
	    is_of_kind(name))
		return 0;
	return fail(error, EEXIST, "%s is there and is not a %s; remove it, or choose another name",
		    name, kind);
}

int output_check_distinct(const char *name, const struct input_options *input,
			  struct ptsight_error *error)
{
	const struct source_options *source = &input->source;
	bool is_stdin = source->path && strcmp(source->path, "-") == 0;
	bool is_input = is_same_file(name, is_stdin ? "/dev/stdin" : source->path) ||
			is_same_file(name, source->sideband);
	vector_each(code, &source->code)
		is_input |= is_same_file(name, code->path);
	return is_input ? fail(error, EINVAL, "%s is an input; give -o another name", name) : 0;
}
