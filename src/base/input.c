// Buffered reading.
#include "base/input.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

int input_open(struct input *input, const char *path, struct ptsight_error *error)
{
	bool standard = strcmp(path, "-") == 0;
	*input = (struct input){ .name = standard ? "standard input" : path };
	input->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			     : open(path, O_RDONLY | O_CLOEXEC);
	if (input->fd < 0)
		return fail_errno(error, "cannot open %s", input->name);
	if (isatty(input->fd))
		return fail(error, ENOTTY, "%s is a terminal, not a trace", input->name);
	input->buffer = malloc(INPUT_BUFFER_BYTES);
	return input->buffer ? 0 : fail_no_memory(error);
}

void input_close(struct input *input)
{
	if (input->fd >= 0)
		close(input->fd);
	free(input->buffer);
	*input = (struct input){ .fd = -1 };
}

int input_fill(struct input *input, size_t wanted, struct ptsight_error *error)
{
	size_t available = input_available(input);
	if (available >= wanted)
		return 0;
	memmove(input->buffer, input_bytes(input), available);
	input->start = 0;
	input->end = available;
	ssize_t got =
		read_fully(input->fd, input->buffer + available, INPUT_BUFFER_BYTES - available);
	if (got < 0)
		return fail_errno(error, "cannot read %s", input->name);
	input->end += (size_t)got;
	return 0;
}
