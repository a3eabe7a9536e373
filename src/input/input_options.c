// Telling a stored input from a pipe.
#include "input/input_options.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define PERF_TRACE "perf.data"

/** A path that is not there may be the prefix of simple-pt's files. */
static bool is_pipe(const char *path)
{
	struct stat status;
	return path &&
	       (strcmp(path, "-") == 0 ||
		(stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)));
}

bool input_is_stored(const struct input_options *input)
{
	return !is_pipe(input->source.path) && !is_pipe(input->source.sideband);
}

void input_use_copy(struct input_options *input, int fd, const char *name)
{
	snprintf(input->copy_path, sizeof(input->copy_path), "/proc/self/fd/%d", fd);
	input->source.path = input->copy_path;
	input->source.name = name;
}

void input_keep_copy(struct input_options *input, const struct source *source)
{
	if (!is_pipe(input->source.path) || source->pack || !source->input.is_seekable)
		return;
	input->kept_copy = fcntl(source->input.fd, F_DUPFD_CLOEXEC, 0) + 1;
	if (input->kept_copy)
		input_use_copy(input, input->kept_copy - 1, source->name);
}

void auto_input_options(struct input_options *input)
{
	if (input->kept_copy)
		close(input->kept_copy - 1);
	vector_each(path, &input->source.misfits)
		free(*path);
	vector_fini(&input->source.misfits);
	vector_each(code, &input->source.code)
		free((char *)code->path);
	vector_fini(&input->source.code);
	auto_pack(&input->source.pack);
}

void input_use_default(struct input_options *input)
{
	if (!input_is_named(input))
		input->source.path =
			access(DEFAULT_TRACE, F_OK) < 0 && access(PERF_TRACE, F_OK) == 0
				? PERF_TRACE
				: DEFAULT_TRACE;
}
