// Telling a stored input from a pipe.
#include "trace/input_options.h"

#include <stdio.h>
#include <sys/stat.h>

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

void auto_input_options(struct input_options *input)
{
	vector_each(code, &input->source.code)
		free((char *)code->path);
	vector_fini(&input->source.code);
	auto_pack(&input->source.pack);
}
